#include "milgrad/models/encoders/backbone.h"

#include <utility>

#include "milgrad/kernels/error.h"

namespace milgrad {

Backbone::Backbone(Parameters& parameters, const BackboneConfig& config) {
  if (config.name == "vgg19") {
    build_vgg19(parameters, config.width);
  } else if (config.name == "resnet18") {
    build_resnet(parameters, config, Residual::kBasic, {2, 2, 2, 2});
  } else if (config.name == "resnet50") {
    build_resnet(parameters, config, Residual::kBottleneck, {3, 4, 6, 3});
  } else {
    fail<UsageError>("unknown network '{}': choose vgg19, resnet18 or resnet50", config.name);
  }
}

void Backbone::add(Half half, Block block, int64_t channels) {
  if (half == Half::kEarly) {
    early_.push_back(std::move(block));
    early_channels_ = channels;
  } else {
    late_.push_back(std::move(block));
    late_channels_ = channels;
  }
}

void Backbone::build_vgg19(Parameters& parameters, int64_t width) {
  constexpr std::array kDepths{2, 2, 4, 4, 4}, kWidths{1, 2, 4, 8, 8};
  constexpr int kLastEarlyStage = 2;  // Attention reads its last layer, conv3_4, before the pool.
  int64_t channels = 3;
  int index = 0;  // PyTorch counts the ReLUs and pools too.
  for (int stage = 0; stage < std::ssize(kDepths); ++stage) {
    Block block{stage == kLastEarlyStage ? Block::kPlain : Block::kHalved};
    const int64_t outputs = width * kWidths[stage];
    for (int i = 0; i < kDepths[stage]; ++i) {
      block.convs.emplace_back(parameters, fmt::format("features.{}", index), Conv::Size{channels, outputs, 3});
      channels = outputs;
      index += 2;
    }
    ++index;
    add(stage <= kLastEarlyStage ? Half::kEarly : Half::kLate, std::move(block), channels);
    if (stage == kLastEarlyStage) add(Half::kLate, {Block::kHalved}, channels);
  }
}

void Backbone::build_resnet(Parameters& parameters, const BackboneConfig& config, Residual residual,
                            const std::array<int, 4>& depths) {
  constexpr int kEarlyLayers = 2, kExpansion = 4;
  const bool bottleneck = residual == Residual::kBottleneck;
  int64_t channels = config.width;
  early_.push_back({Block::kStem, {Conv(parameters, "conv1", {3, channels, 7, 2}, "bn1")}});
  for (int layer = 0; layer < config.resnet_layers; ++layer) {
    const int64_t inner = config.width << layer, outputs = bottleneck ? kExpansion * inner : inner;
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
      channels = outputs;
      add(layer < kEarlyLayers ? Half::kEarly : Half::kLate, std::move(block), channels);
    }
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
  const int64_t size = kind == kStem ? 3 : 2, stride = 2, pad = kind == kStem ? 1 : 0;
  Tensor pooled = max_pool(x, size, stride, pad, Activation::kRelu);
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

// A layer is not scanned for overflow if identity shortcuts pass its output to one that is, or to the features. That
// saves a pass over the largest maps. A shortcut with a stride could step over an infinity.
void Backbone::freeze(const Tensor& overflow_flag) {
  bool next_passes_on = true;
  for (std::vector<Block>* half : {&late_, &early_}) {
    for (auto block = half->rbegin(); block != half->rend(); ++block) {
      const bool shows_later = block->kind == Block::kStem || (block->kind == Block::kResidual && next_passes_on);
      for (Conv& conv : block->convs) {
        const bool last = &conv == &block->convs.back();
        conv.freeze(overflow_flag, shows_later && last ? Conv::Scan::kNone : Conv::Scan::kOutput);
      }
      if (block->shortcut) block->shortcut->freeze(overflow_flag);
      next_passes_on = !block->shortcut;
    }
  }
}

}  // namespace milgrad
