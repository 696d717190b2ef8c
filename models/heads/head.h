#pragma once

#include "milgrad/engine/layers.h"
#include "milgrad/engine/noise.h"
#include "milgrad/models/training/batch.h"

namespace milgrad {

// All that decides a head's layers. The model file stores it.
struct HeadConfig {
  std::string name;
  int64_t inputs = 0;   // Features a tile.
  int64_t outputs = 0;  // Logits a bag.
  double dropout = 0;
  bool tile_labels = false;  // Whether annotations taught it which tiles are tumour.
  Numbers options;           // The recipe's, as the user set them.

  double option(const std::string& key) const { return option_named(options, key); }
  double option(const std::string& key, double otherwise) const {
    return options.contains(key) ? options.at(key) : otherwise;
  }
};

// Only `logits` is needed. The rest is for losses and maps.
struct HeadOutput {
  Tensor logits;     // [bags, outputs]
  Tensor attention;  // [tiles, branches]: raw scores, before the softmax over each bag's tiles
  Tensor hidden;     // [tiles, any width]
  Tensor pooled;     // [bags · branches, any width]
};

// What can be drawn of one bag: each is [tiles, outputs], or [tiles, 1] to serve every output, or empty.
struct TileMaps {
  Tensor attention;
  Tensor evidence;     // Each tile's term of each logit.
  Tensor probability;  // Only if the head has learnt to classify single tiles.
};

// Turns bags of features into logits. A head is made as `Head(Parameters&, const HeadConfig&)`, and adds its weights to
// those parameters.
class Head {
 public:
  virtual ~Head() = default;

  // `features` is [tiles, inputs] in the storage type, and `bags` says which rows make each bag.
  virtual HeadOutput forward(const Tensor& features, const Segments& bags, Noise& noise) const = 0;

  // One value that is added to the recipe's loss, or nothing.
  virtual Tensor own_loss(const Batch& /*batch*/, const HeadOutput& /*output*/) const { return {}; }

  // From the output for a single bag.
  virtual TileMaps maps(const HeadOutput& output) const;

  // Whether each logit is the mean of terms that depend on one tile each, weighted by the softmax of the attention map.
  // A large bag can then be scored in parts.
  virtual bool pools_linearly() const { return false; }
};

}  // namespace milgrad
