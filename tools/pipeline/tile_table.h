#pragma once

#include "milgrad/tools/pipeline/pixel_training.h"
#include "milgrad/tools/pipeline/predict.h"

namespace milgrad {

struct TileTableOptions {
  std::string resnet18_weights;  // Of the ResNet18 baseline, unless the backbone is ResNet18 too.
  // Optional: a second test set, of slides or tiles.
  std::filesystem::path external, external_labels;
  CuttingOptions external_cutting;
};

// Tables I and II of Leiby et al. 2022. Each row's run has a folder in options.out, and finished ones are kept.
std::string end_to_end_table(const TrainOptions& options, const TileRunOptions& tiles, const TileTableOptions& table,
                             const TileDataset& data, const Monitor& monitor);

}  // namespace milgrad
