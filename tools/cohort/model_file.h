#pragma once

#include "milgrad/tools/cohort/cutting.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {

// All that prediction needs besides the tensors.
struct ModelInfo {
  std::string architecture;  // "clam": an ensemble of heads on features. "tile-net": see TileModel.
  std::string recipe;
  std::vector<std::string> classes;  // Of two, the positive one is second.
  double threshold = 0.5;
  FeatureIdentity identity;
  std::string encoder_weights;  // The hub name or the file. The identity has their hash.
  TilingOptions tiling;
  bool tile_head = false;  // Whether it was trained to classify tiles.
  Settings extra;          // What only this architecture needs.

  Settings to_metadata() const;
  static ModelInfo from_metadata(const Settings& metadata, const std::string& source);
};

struct Model {
  ModelInfo info;
  StateDict weights;  // Each network's tensors, under its member_prefix().

  static std::string member_prefix(int member) { return "member" + std::to_string(member) + "."; }
  int members() const;
  void add_member(const StateDict& network);
};

void save_model(const std::filesystem::path& path, const Model& model);
// Also takes a run's folder, and a CLAM checkpoint, whose classes are then named class_0, class_1...
Model load_model(const std::filesystem::path& path);

}  // namespace milgrad
