#pragma once

#include "milgrad/models/targets/classes.h"
#include "milgrad/tools/cohort/truth.h"
#include "milgrad/tools/features/feature_cache.h"
#include "milgrad/tools/metrics/metrics_file.h"
#include "milgrad/tools/pipeline/training.h"

namespace milgrad {

// What training on feature files takes besides TrainOptions.
struct FeatureOptions {
  std::filesystem::path features;
  ScaleOptions scale;
  AnnotationOptions annotations;
  double coverage = 0;  // The share of a tile that makes it tumour. At 0 its centre decides.
  double annotated_share = 1;
  CustomLosses losses;
  bool balanced = false;
  Numbers recipe_options;      // By their names on the command line, without the dashes.
  bool any_tile_head = false;  // Scores localisation by the tile head whatever it learnt, as the paper's table does.
  bool by_slide = false;       // Trains on each slide by itself, and not on a patient's together.
};

// Throws a UsageError if the recipe can't be trained with these options. It reads no file.
void check_recipe_options(TrainOptions options, const FeatureOptions& features);

// Trains a head for each fold, or resumes doing so, and writes the run's folder.
MetricsFile train_on_features(TrainOptions options, const FeatureOptions& features, const Monitor& monitor);
// The same for TrainOptions::only_folds. It returns nothing if the run is left for another process to finish.
// Runs that share a cache read each file once.
std::optional<MetricsFile> train_folds_on_features(TrainOptions options, const FeatureOptions& features,
                                                   const Monitor& monitor, FeatureCache* shared = nullptr);

}  // namespace milgrad
