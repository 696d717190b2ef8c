#pragma once

#include "milgrad/tools/features/cutting.h"
#include "milgrad/tools/inference/trained_on.h"
#include "milgrad/weights/files/whole_file.h"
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
  bool tile_head = false;  // Whether it has a head for tiles that was trained at all.
  Settings extra;          // What only this architecture needs.

  // Whether that head learnt the tiles' classes. Plain CLAM's learns only which tiles get attention.
  bool gives_tile_probabilities() const { return tile_head && recipe != "clam-sb" && recipe != "clam-mb"; }

  Settings to_metadata() const;
  static ModelInfo from_metadata(const Settings& metadata, const std::string& source);
};

struct Model {
  ModelInfo info;
  StateDict weights;  // Each network's tensors, under its member_prefix().
  TrainedOn trained_on;

  static std::string member_prefix(int member) { return "member" + std::to_string(member) + "."; }
  int members() const;
  void add_member(const StateDict& network);
};

void save_model(const Destination& destination, const Model& model);
// Also takes a run's folder, and a CLAM checkpoint, whose classes are then named class_0, class_1...
Model load_model(const std::filesystem::path& path);

}  // namespace milgrad
