#pragma once

#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/metrics/resampling.h"

// The summary of a run with several targets.
namespace milgrad {

// One target's leading figure on one set.
struct SummaryRow {
  std::string target, folder, set;
  bool by_patient = true;
  double count = 0;
  std::string figure;
  Estimate estimate;
  double p_value, q_value;
};

struct Summary {
  std::vector<SummaryRow> rows;
  std::vector<std::string> notes;

  std::string text() const;  // For a terminal.
};

inline const std::vector<std::string> kSummaryFiles = {"summary.csv", "summary.html"};
void write_summary(const OutputFolder& folder, const Summary& summary, const std::string& command);

}  // namespace milgrad
