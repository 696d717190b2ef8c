#pragma once

#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/job/monitor.h"
#include "milgrad/tools/report/comparison_page.h"

namespace milgrad {

struct CompareOptions {
  std::vector<std::filesystem::path> runs;  // Folders that `train` or `predict` wrote. The first is the baseline.
  std::filesystem::path out;                // Optional.
  LabelOptions labels;                      // For the folders of `predict`.
};

// Scores the runs on the patients that they share, in each set that they all have.
Comparison compare_runs(const CompareOptions& options, const Monitor& monitor);

}  // namespace milgrad
