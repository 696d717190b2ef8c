#pragma once

#include "milgrad/models/training/bag_training.h"
#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {

// Each network's name and epochs.
using Histories = std::vector<std::pair<std::string, History>>;

// What `train` or `evaluate` measured, and on what.
struct Evaluation {
  const Findings& findings;
  const Cohort& cohort;
  const ModelInfo& model;
  std::string command;  // Empty if unknown.
  Histories histories;
};

// The names of all that write_evaluation() may write.
std::vector<std::string> evaluation_files(const TargetTools& target);

// Writes report.html, plots/*.svg and last metrics.json, into a folder that has its settings.json.
void write_evaluation(const OutputFolder& folder, const Evaluation& evaluation);

}  // namespace milgrad
