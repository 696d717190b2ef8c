#pragma once

#include "milgrad/engine/distributed/sums.h"
#include "milgrad/engine/optimizer.h"
#include "milgrad/models/end_to_end/tile_bags.h"
#include "milgrad/models/end_to_end/tile_net.h"

namespace milgrad {

enum class TileRecipe { kAttentionContrastive, kAttention, kTileBaseline };

// Throws a UsageError that lists the names, if there is none.
TileRecipe tile_recipe_named(const std::string& name);
inline constexpr std::array kTileRecipeNames{"attention-contrastive", "attention", "tile-baseline"};  // In that order.

// Every setting of end-to-end training.
struct TileTraining {
  TileNetConfig net;
  TileNetLoss loss;
  BagDrawing bags;
  UpdateRule rule = adam(5e-5, 1e-4);
  int epochs = 10;
  int patience = 10;
  uint64_t seed = 1;
  int64_t chunk = INT64_MAX;     // See TileNet::forward.
  std::shared_ptr<Ranks> ranks;  // The processes that share each step and all call fit(), if there are several.

  // `as_published` is what the authors' code did; see docs/end-to-end.md.
  static TileTraining of(TileRecipe recipe, const std::string& backbone, bool as_published = false);
};

// The chunk with which a step of `tiles` tiles stays within `budget` bytes: the whole step if that fits. It does not
// look at the memory that is free, since the chunk decides the order of sums.
int64_t chunk_within(double budget, const TileNet& net, int64_t tiles, int64_t tile_size);

}  // namespace milgrad
