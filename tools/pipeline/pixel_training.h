#pragma once

#include "milgrad/engine/distributed/sums.h"
#include "milgrad/models/targets/classes.h"
#include "milgrad/tools/metrics/metrics_file.h"
#include "milgrad/tools/pipeline/tile_dataset.h"
#include "milgrad/tools/pipeline/training.h"

namespace milgrad {

// What training from pixels takes besides TrainOptions and the tiles. What is unset follows the recipe.
struct TileRunOptions {
  std::string backbone = "vgg19";
  std::string weights;  // A hub name or a file. If empty, the backbone's ImageNet weights from torchvision.
  bool deep_head = false;
  bool macenko = false;
  std::optional<int> bag_size;
  double memory = 8;             // GB
  std::shared_ptr<Ranks> ranks;  // The processes that share each step, if there are several.
  Loss bag_loss;                 // To replace the recipe's cross-entropy.
};

// Trains a network for each fold and then one on all training patients, or resumes doing so, and writes the run's
// folder. It returns nothing if the run is left for another process to finish, and on every rank but 0.
std::optional<MetricsFile> train_on_tiles(TrainOptions options, const TileRunOptions& tiles, const TileDataset& data,
                                          const Monitor& monitor);

}  // namespace milgrad
