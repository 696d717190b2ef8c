#pragma once

#include "milgrad/models/end_to_end/tile_recipes.h"
#include "milgrad/models/end_to_end/tile_scoring.h"
#include "milgrad/weights/state_dict.h"

// The training loop of the networks that read pixels.
namespace milgrad {

struct TileEpoch {
  float training_loss;
  float validation_loss, average_precision;  // Of the validation patients' medians, and NaN without any.
  bool operator==(const TileEpoch&) const = default;
};

// The index of the epoch with the highest average precision, and among those the lowest validation loss. Without
// validation it is the last.
size_t best_epoch(const std::vector<TileEpoch>& history);

enum class TilePass { kTraining, kValidation };

struct TileHooks {
  // Gets a checkpoint after each epoch, and when `progress` or the tile loader throws. Only on rank 0.
  std::function<void(StateDict checkpoint)> save;
  // Called between steps, for an epoch that is counted from 1. It may throw to stop the run.
  std::function<void(int epoch, TilePass pass, int64_t tiles_done, int64_t tiles)> progress;
  std::function<void(const std::vector<TileEpoch>& history)> on_epoch;
};

struct TileSplit {
  std::vector<TilePatient> training, validation;
};

// Trains until the best epoch lies `patience` epochs back, and leaves that epoch's weights in `net`. From a checkpoint,
// it goes on to the very bits that the unbroken run would have reached.
std::vector<TileEpoch> fit(const TileNet& net, const TileTraining& options, const TileSource& source,
                           const TileSplit& split, const TileHooks& hooks = {},
                           std::optional<StateDict> checkpoint = {});

}  // namespace milgrad
