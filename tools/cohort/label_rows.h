#pragma once

#include <optional>

#include "milgrad/tools/cohort/cohort.h"

// The first half of read_cohort(): finding what the tables say about each input.
namespace milgrad {

// Empty text stands for a blank cell or a missing column.
struct RowFacts {
  std::string label, patient, site, split;
};

struct LabelRows {
  std::vector<std::optional<RowFacts>> of_input;
  bool has_split = false;
  std::vector<std::string> notes;
};

// Joins the label table to the slide table and the split file, where there are any.
LabelRows match_label_rows(const LabelOptions& options, const std::vector<InputFile>& inputs);

}  // namespace milgrad
