#pragma once

#include "milgrad/engine/layers.h"

namespace milgrad {

constexpr PixelScale kImageNetScale{{0.485F * 255, 0.456F * 255, 0.406F * 255},
                                    {0.229F * 255, 0.224F * 255, 0.225F * 255}};

struct BackboneConfig {
  std::string name;       // vgg19, resnet18 or resnet50
  int resnet_layers = 4;  // CLAM's features stop after 3.
  int64_t width = 64;     // Channels of the first layer. Gradient checks use fewer.
};

// The convolutional trunk of VGG19 or of a ResNet, under timm's parameter names. It has two halves, parted where
// end-to-end attention reads: after conv3_4, or after layer2.
class Backbone {
 public:
  Backbone(Parameters& parameters, const BackboneConfig& config);

  Tensor early(const Tensor& images, Statistics statistics = Statistics::kRunning) const;
  Tensor late(const Tensor& early_maps, Statistics statistics = Statistics::kRunning) const;
  int64_t early_channels() const { return early_channels_; }
  int64_t late_channels() const { return late_channels_; }

  // See Conv::freeze.
  void freeze(const Tensor& overflow_flag);

 private:
  struct Block {
    enum Kind { kPlain, kHalved, kStem, kResidual } kind;  // The middle two end in a max pool.
    std::vector<Conv> convs;
    std::optional<Conv> shortcut;

    Tensor operator()(Tensor x, Statistics statistics) const;
  };

  enum class Residual { kBasic, kBottleneck };
  enum class Half { kEarly, kLate };

  void add(Half half, Block block, int64_t channels);
  void build_vgg19(Parameters& parameters, int64_t width);
  void build_resnet(Parameters& parameters, const BackboneConfig& config, Residual residual,
                    const std::array<int, 4>& depths);

  std::vector<Block> early_, late_;
  int64_t early_channels_ = 0, late_channels_ = 0;
};

}  // namespace milgrad
