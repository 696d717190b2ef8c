#pragma once

#include "milgrad/engine/noise.h"
#include "milgrad/models/encoders/backbone.h"
#include "milgrad/models/targets/classes.h"

namespace milgrad {

struct TileNetConfig {
  BackboneConfig backbone{"vgg19"};
  int64_t classes = 2;    // Two classes have one logit, for class 1.
  bool attention = true;  // Without it, every tile is classified alone: the baselines.
  Pooling pooling = Pooling::kSoftmax;
  bool raw_pixels = false;  // 0 to 255, not ImageNet's normalisation.
  int64_t cells = 7, feature = 1024, hidden = 256;
  double dropout = 0.5;
  bool deep_head = false;  // Gives a ResNet baseline the others' feature layer and classifier, not a single layer.
};

struct TileNetOutput {
  Tensor logits;    // [bags, classes]. Of two, the first is zero, so that the softmax is the paper's σ.
  Tensor features;  // f: [tiles, feature]
  Tensor scores;    // a: [tiles, 1], with attention
  Tensor pooled;    // f̄: [bags, feature]
};

// The network of Leiby et al. 2022, which is trained from pixels, and its two baselines.
class TileNet {
 public:
  // `trunk` gives the backbone's parameters, under timm's names, and `head` those of the new layers.
  TileNet(const Device& device, const TileNetConfig& config, uint64_t seed, const Parameters::Source& trunk = {},
          const Parameters::Source& head = {});

  // `rgb` is uint8 [tiles, size, size, 3], in `bags` equal runs; without attention a bag is one tile. At most `chunk`
  // tiles keep their activations. The backward pass computes the others' again, which gives the same gradients.
  TileNetOutput forward(const Tensor& rgb, int64_t bags, Noise& noise, int64_t chunk = INT64_MAX) const {
    return classify(embed(rgb, noise, chunk), bags, noise);
  }
  // Its two halves: from pixels to features and scores, and from those to the rest.
  TileNetOutput embed(const Tensor& rgb, Noise& noise, int64_t chunk = INT64_MAX) const {
    return embed_maps(maps(rgb, noise, chunk), noise);
  }
  TileNetOutput classify(TileNetOutput tiles, int64_t bags, Noise& noise) const;

  // And those of embed(). The first is the backbone, which gives a row for each tile and does nearly all the work.
  Tensor maps(const Tensor& rgb, const Noise& noise, int64_t chunk) const;
  TileNetOutput embed_maps(const Tensor& maps, Noise& noise) const;

  // Only the ResNet baseline normalises by its batch, and so can't be run in chunks. Under attention a ResNet keeps its
  // running statistics, since a batch of a few patients' tiles would leak from bag to bag.
  bool uses_batch_statistics() const { return !feature_; }

  const TileNetConfig& config() const { return config_; }
  const Parameters& parameters() const { return parameters_; }

 private:
  Tensor pooled_maps(const Tensor& rgb, Statistics statistics) const;
  Tensor chunked_maps(const Tensor& rgb, int64_t chunk) const;

  TileNetConfig config_;
  Parameters parameters_;
  Backbone backbone_;
  std::optional<Linear> feature_;
  std::vector<Linear> attention_, classifier_;
};

enum class Contrast {
  kNone,
  kBags,   // Equation 3 as printed.
  kPairs,  // What the authors ran: SimCLR's loss between each tile and its bag.
};

struct TileNetLoss {
  Contrast contrast = Contrast::kBags;
  double temperature = 0.5;
  Loss bag_loss = cross_entropy;  // On two classes it is the binary cross-entropy.

  // `labels` has one int32 a bag. Equation 3 has nothing to contrast a single bag with, and then adds nothing.
  Tensor operator()(const TileNetOutput& output, const Tensor& labels) const;
};

}  // namespace milgrad
