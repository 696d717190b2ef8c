#pragma once

#include "milgrad/models/end_to_end/tile_net.h"
#include "milgrad/tools/inference/model_file.h"

namespace milgrad {

// What a model file says of a network that reads pixels, and of how its tiles are prepared.
struct TileModel {
  static constexpr int kLeastTile = 32, kMostTile = 2048;  // A backbone halves its maps five times.

  TileNetConfig net;
  int tile_size = 0;
  int bag_size = 0;
  bool macenko = false;

  void describe_in(ModelInfo& info) const;
  static TileModel of(const Model& model);

  TileNet load(const Device& device, const StateDict& weights, const std::string& prefix = {}) const;
};

}  // namespace milgrad
