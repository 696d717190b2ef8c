#pragma once

#include "milgrad/tools/inference/predictor.h"
#include "milgrad/tools/report/map_writer.h"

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

// Writes predictions.csv, patients.csv, status.csv, settings.json and a folder for each slide. Returns how many inputs
// failed.
int predict_to_folder(const PredictOptions& options, const Monitor& monitor);

}  // namespace milgrad
