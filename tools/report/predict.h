#pragma once

#include "milgrad/tools/cohort/predictor.h"
#include "milgrad/tools/cohort/truth.h"
#include "milgrad/tools/report/map_writer.h"
#include "milgrad/tools/report/results.h"

namespace milgrad {

struct PredictOptions {
  std::vector<std::filesystem::path> inputs;
  std::filesystem::path model;
  std::filesystem::path out;
  std::vector<std::string> class_names;  // For a checkpoint that has none.
  PredictorOptions predictor;
  MapOptions maps;
  bool no_maps = false;
  bool overwrite = false;
  Shard shard;
};

// Writes predictions.csv, status.csv, settings.json and a folder for each slide. Returns how many inputs failed.
int predict_to_folder(const PredictOptions& options, const Monitor& monitor);

struct EvaluateOptions {
  std::filesystem::path folder;  // As predict_to_folder() wrote it.
  LabelOptions labels;
  AnnotationOptions annotations;
};

// Writes the folder's metrics.json and report, at the model's own threshold. If the labels name a test set, only it
// is scored.
MetricsFile evaluate_folder(const EvaluateOptions& options, const Monitor& monitor);

}  // namespace milgrad
