#pragma once

#include "milgrad/models/training/bag_training.h"
#include "milgrad/tools/inference/model_file.h"
#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/metrics/results.h"
#include "milgrad/tools/report/html.h"

namespace milgrad {

// Each network's name and epochs.
using Histories = std::vector<std::pair<std::string, std::vector<EpochRecord>>>;

// What `train` or `evaluate` found.
struct Findings {
  const Results& results;
  const Cohort& cohort;
  const ModelInfo& model;
  std::string command;  // Empty if unknown.
  Histories histories;
};

// The names of all that write_findings() may write.
std::vector<std::string> findings_files();

// Writes report.html, plots/*.svg and last metrics.json, into a folder that has its settings.json.
void write_findings(const OutputFolder& folder, const Findings& findings);

// Plots with their files' names.
using NamedPlots = std::vector<std::pair<std::string, Html>>;
// `set` is "validation" or "test". There are none if it has no slides.
NamedPlots plots_of_set(const std::string& set, const Findings& findings, const MetricsFile& metrics);
NamedPlots loss_plots(const Histories& histories);

}  // namespace milgrad
