#pragma once

#include "milgrad/models/heads/head.h"
#include "milgrad/models/targets/calibration.h"
#include "milgrad/models/targets/classes.h"
#include "milgrad/tools/features/cutting.h"
#include "milgrad/tools/inference/trained_on.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {

constexpr const char* kPixelArchitecture = "tile-net";  // See TileModel.

// All that prediction needs besides the tensors.
struct ModelInfo {
  std::string architecture;  // A registered head's name, or kPixelArchitecture.
  std::string recipe;
  // The predictions' names. Of two classes, the positive one is second. A number has its column's, and survival "risk".
  std::vector<std::string> classes;
  double threshold = 0.5;
  FeatureIdentity identity;
  std::string encoder_weights;  // The hub name or the file. The identity has their hash.
  TilingOptions tiling;
  bool tile_head = false;  // Whether it has learnt to classify tiles, from annotations or from pixels.
  Settings extra;          // What only this architecture needs.
  std::string target = ClassTarget::kName;
  double spread = 1;        // For a single prediction: the training patients' standard deviation, in its unit.
  Calibration calibration;  // For each member's probabilities.

  bool has_classes() const { return target == ClassTarget::kName; }
  bool reads_pixels() const { return architecture == kPixelArchitecture; }
  // milgrad 0.1.0 also set tile_head for recipes that learn no tile's class, and wrote their tile probabilities.
  bool overstates_tile_head() const;
  bool learnt_from_outlines() const { return tile_head && !reads_pixels() && !overstates_tile_head(); }

  Settings to_metadata() const;
  static ModelInfo from_metadata(const Settings& metadata, const std::string& source);
};

struct Model {
  ModelInfo info;
  StateDict weights;  // Each network's tensors, under its member_prefix().
  TrainedOn trained_on;
  HeadConfig head;            // Unless it reads pixels.
  std::vector<double> probe;  // Of a user's recipe: the first member's Network::probe().

  static std::string member_prefix(int member) { return "member" + std::to_string(member) + "."; }
  static constexpr const char* kFeatureSummaryPrefix = "familiar.";  // Of the tensors for a Familiarity.
  bool has_feature_summary() const;
  int members() const;
  void add_member(const StateDict& network);
};

// A network that gives a single prediction holds its scale among its tensors.
void store_scale(const OutputScale& scale, StateDict& network);
bool has_scale(const StateDict& network);
OutputScale stored_scale(const StateDict& weights, const std::string& prefix);

void save_model(const Destination& destination, const Model& model);
// Also takes a run's folder, and a CLAM checkpoint, whose classes are then named class_0, class_1...
Model load_model(const std::filesystem::path& path);

}  // namespace milgrad
