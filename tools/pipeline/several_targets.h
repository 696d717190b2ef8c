#pragma once

#include "milgrad/tools/pipeline/feature_training.h"
#include "milgrad/tools/report/summary_page.h"

namespace milgrad {

// The columns to predict, besides a time and an event in LabelOptions.
struct TargetColumns {
  std::vector<std::string> classes, values;
  std::vector<std::string> positives;  // Each serves the targets that have it as one of two classes.
};

// Trains an ordinary run for each target, in a subfolder of options.out that has its name, and writes their summary.
// Returns nothing if some run is left for another process to finish.
std::optional<Summary> train_several_targets(const TrainOptions& options, const TargetColumns& columns,
                                             const FeatureOptions& features, const Monitor& monitor);

}  // namespace milgrad
