#include "milgrad/models/encoders/backbone.h"

#include <utility>

#include "milgrad/kernels/error.h"

namespace milgrad {

Backbone::Backbone(Parameters& parameters, const BackboneConfig& config) {
  if (config.name == "vgg19") {
    build_vgg19(parameters, config.width);
  } else if (config.name == "resnet18") {
    build_resnet(parameters, config, false, {2, 2, 2, 2});
  } else if (config.name == "resnet50") {
    build_resnet(parameters, config, true, {3, 4, 6, 3});
  } else {
    fail<UsageError>("unknown network '{}': choose vgg19, resnet18 or resnet50", config.name);
  }
}

void Backbone::build_vgg19(Parameters& parameters, int64_t width) {
  int64_t channels = 3;
  int index = 0;  // PyTorch counts the ReLUs and pools too.
  for (int stage = 0; stage < 5; ++stage, ++index) {
    Block block{stage == 2 ? Block::kPlain : Block::kHalved};  // Attention reads conv3_4 before its pool.
    const int64_t outputs = width << std::min(stage, 3);
    for (int i = 0; i < (stage < 2 ? 2 : 4); ++i, index += 2) {
      block.convs.emplace_back(parameters, fmt::format("features.{}", index), Conv::Size{channels, outputs, 3});
      channels = outputs;
    }
    (stage < 3 ? early_ : late_).push_back(std::move(block));
    if (stage == 2) late_.push_back({Block::kHalved});
    (stage < 3 ? early_channels_ : late_channels_) = channels;
  }
}

void Backbone::build_resnet(Parameters& parameters, const BackboneConfig& config, bool bottleneck,
                            const std::array<int, 4>& depths) {
  int64_t channels = config.width;
  early_.push_back({Block::kStem, {Conv(parameters, "conv1", {3, channels, 7, 2}, "bn1")}});
  for (int layer = 0; layer < config.resnet_layers; ++layer) {
    const int64_t inner = config.width << layer, outputs = bottleneck ? 4 * inner : inner;
    for (int index = 0; index < depths.at(layer); ++index) {
      const std::string name = fmt::format("layer{}.{}.", layer + 1, index);
      const int64_t stride = layer > 0 && index == 0 ? 2 : 1;
      using Sizes = std::vector<Conv::Size>;
      const Sizes sizes = bottleneck ? Sizes{{channels, inner, 1}, {inner, inner, 3, stride}, {inner, outputs, 1}}
                                     : Sizes{{channels, inner, 3, stride}, {inner, inner, 3}};
      Block block{Block::kResidual};
      for (size_t i = 0; i < sizes.size(); ++i) {
        block.convs.emplace_back(parameters, fmt::format("{}conv{}", name, i + 1), sizes[i],
                                 fmt::format("{}bn{}", name, i + 1));
      }
      if (stride > 1 || channels != outputs) {
        block.shortcut.emplace(parameters, name + "downsample.0", Conv::Size{channels, outputs, 1, stride},
                               name + "downsample.1");
      }
      (layer < 2 ? early_ : late_).push_back(std::move(block));
      channels = outputs;
    }
    (layer < 2 ? early_channels_ : late_channels_) = channels;
  }
}

Tensor Backbone::Block::operator()(Tensor x, Statistics statistics) const {
  const bool pools = kind == kHalved || kind == kStem;
  Tensor input = kind == kResidual ? x : Tensor();
  for (const Conv& conv : convs) {
    const bool last = &conv == &convs.back();
    Tensor residual;
    if (input && last)
      residual = shortcut ? (*shortcut)(input, Activation::kNone, statistics) : std::exchange(input, {});
    x = conv(x, pools && last ? Activation::kNone : Activation::kRelu, statistics, std::move(residual));
  }
  if (!pools) return x;
  // A ReLU gives the same after the pool as before it, and the backward pass then has no use for the unpooled maps.
  Tensor pooled = max_pool(x, kind == kStem ? 3 : 2, 2, kind == kStem ? 1 : 0, Activation::kRelu);
  if (!convs.empty()) x.discard();
  return pooled;
}

Tensor Backbone::early(const Tensor& images, Statistics statistics) const {
  Tensor x = images;
  for (const Block& block : early_) x = block(std::move(x), statistics);
  return x;
}

Tensor Backbone::late(const Tensor& early_maps, Statistics statistics) const {
  Tensor x = early_maps;
  for (const Block& block : late_) x = block(std::move(x), statistics);
  return x;
}

// The largest maps need no alarm of their own. An infinity in the stem's or a block's output is carried on by identity
// shortcuts until a watched map or the features show it. Only a shortcut with a stride could step over it.
void Backbone::freeze(const Tensor& alarm) {
  bool carried_on = true;
  for (std::vector<Block>* half : {&late_, &early_}) {
    for (auto block = half->rbegin(); block != half->rend(); ++block) {
      const bool shows_later = block->kind == Block::kStem || (block->kind == Block::kResidual && carried_on);
      for (Conv& conv : block->convs) conv.freeze(alarm, !shows_later || &conv != &block->convs.back());
      if (block->shortcut) block->shortcut->freeze(alarm);
      carried_on = !block->shortcut;
    }
  }
}

}  // namespace milgrad
