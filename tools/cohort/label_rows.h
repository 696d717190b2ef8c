#pragma once

#include <optional>

#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/table/table.h"

// The first half of reading a cohort: finding what the tables say about each input.
namespace milgrad {

// Empty text stands for a blank cell or a missing column. The label is as it was typed, since "-" or "NA" may be one.
// It is the class, the number or the time.
struct RowFacts {
  std::string label, patient, site, split, event, fold;
  std::vector<std::string> numbers;  // The cells of LabelOptions::number_columns.
  const TableRow* row = nullptr;     // While the tables are being joined.
};

struct LabelRows {
  std::vector<std::optional<RowFacts>> of_input;
  bool has_split = false;
  std::vector<std::string> notes;
};

// Joins the label table to the slide table and the split file, where there are any.
LabelRows match_label_rows(const LabelOptions& options, const std::vector<InputFile>& inputs);

// The patient of each of the slides that options.slide_table lists.
std::map<std::string, std::string> read_patients(const LabelOptions& options,
                                                 const std::vector<std::string>& slide_ids);

}  // namespace milgrad
