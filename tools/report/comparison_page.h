#pragma once

#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/metrics/chart.h"
#include "milgrad/tools/metrics/resampling.h"
#include "milgrad/tools/metrics/results.h"

// Several runs, side by side.
namespace milgrad {

struct ComparedRun {
  std::string name;
  Estimates figures;
  Estimates differences;  // Its figures less the first run's. Empty for that run.
};

// The runs on the rows that they all have in one set.
struct ComparedSet {
  ScoredSet set;
  std::string size;  // Such as "946 patients".
  std::vector<std::string> keys;
  std::vector<ComparedRun> runs;
  std::vector<NamedChart> charts;
};

struct Comparison {
  std::vector<ComparedSet> sets;
  std::vector<std::string> notes;

  std::string text() const;  // For a terminal.
};

// Writes comparison.csv, comparison.html and plots/, in place of an earlier comparison.
void write_comparison(const OutputFolder& folder, const Comparison& comparison, const std::string& command);

}  // namespace milgrad
