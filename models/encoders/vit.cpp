#include "milgrad/models/encoders/vit.h"

#include <utility>

#include "milgrad/kernels/error.h"
#include "milgrad/models/encoders/interpolation.h"
#include "milgrad/models/stored.h"

namespace milgrad {
namespace {

// [side², width] to [new side², width], one axis at a time.
std::vector<float> resample_grid(std::vector<float> grid, int side, int new_side, int64_t width, Interpolation kind) {
  const Taps taps(kind, side, new_side);
  for (const int lines : {side, new_side}) {  // Each pass also transposes, so the second does the other axis.
    std::vector<float> next(static_cast<int64_t>(new_side) * lines * width);
    for (int64_t place = 0; place < new_side * lines; ++place) {
      const int64_t i = place / lines, line = place % lines;
      for (int64_t source = line * side + taps.first[i]; const double weight : taps.weights[i]) {
        for (int64_t j = 0; j < width; ++j) next[place * width + j] += weight * grid[source * width + j];
        ++source;
      }
    }
    grid = std::move(next);
  }
  return grid;
}

}  // namespace

// Crosses off each tensor that it reads. One that is left over belongs to a layer that we would silently lack.
class Vit::Loader {
 public:
  Loader(Device device, StateDict weights) : device_(std::move(device)), left_(std::move(weights)) {}

  bool has(const std::string& name) const { return left_.tensors.contains(name); }
  int64_t extent(const std::string& name, size_t axis) const {
    require(has(name) && axis < left_.tensors.at(name).shape.size(), "{}: not a vision transformer: {} is missing",
            left_.source, name);
    return left_.tensors.at(name).shape[axis];
  }

  std::vector<float> take(const std::string& name, const Shape& shape) {
    std::vector<float> values = *stored_source(left_)(name, shape);
    left_.tensors.erase(name);
    return values;
  }

  Tensor frozen(const Shape& shape, const std::vector<float>& values) const {
    const Tensor tensor = Tensor::resident(device_, shape, device_.info().storage);
    tensor.assign(values);
    return tensor.freeze();
  }

  Norm norm(const std::string& name, int64_t width) {
    return {Tensor::from(device_, {width}, take(name + ".weight", {width})),
            Tensor::from(device_, {width}, take(name + ".bias", {width}))};
  }

  Linear linear(const std::string& name, int64_t inputs, int64_t outputs, const std::string& layer_scale = {}) {
    std::vector<float> weight = take(name + ".weight", {outputs, inputs});
    std::vector<float> bias = has(name + ".bias") ? take(name + ".bias", {outputs}) : std::vector<float>(outputs);
    if (has(layer_scale)) {
      for (int64_t row = 0; const float scale : take(layer_scale, {outputs})) {
        for (float& value : std::span(&weight[row * inputs], inputs)) value *= scale;
        bias[row] *= scale;
        ++row;
      }
    }
    const Linear layer{frozen({outputs, inputs}, weight), frozen({outputs}, bias)};
    // A CPU packs frozen weights at their first use, and reads only that form from then on.
    if (device_.info().on_host) layer(Tensor::full(device_, {1, inputs}, 0));
    if (layer.weight.node().cache->prepared) layer.weight.discard();
    return layer;
  }

  void finish() const {
    for (const auto& [name, tensor] : left_.tensors) {
      require(name.starts_with("settings."), "{}: this kind of transformer is not supported: it has {}", left_.source,
              name);
    }
  }

 private:
  Device device_;
  StateDict left_;
};

Vit::Vit(const Device& device, const StateDict& weights) : settings_(VitSettings::of(weights)) {
  Loader load(device, weights);
  const int64_t width = load.extent("patch_embed.proj.weight", 0), patch = load.extent("patch_embed.proj.weight", 2);
  require(patch > 0 && patch <= settings_.crop && width % settings_.heads == 0,
          "{}: its settings don't fit its weights", weights.source);
  const Shape filter_shape{width, patch, patch, 3};
  const Tensor filter =
      pad_image_filter(Tensor::from(device, filter_shape, load.take("patch_embed.proj.weight", filter_shape)));
  patch_filter_ = load.frozen(filter.shape(), filter.floats());
  patch_bias_ = load.frozen({width}, load.take("patch_embed.proj.bias", {width}));

  const int64_t registers = load.has("reg_token") ? load.extent("reg_token", 1) : 0, rows = load.extent("pos_embed", 1);
  std::vector<float> prefix = load.take("cls_token", {1, 1, width}),
                     positions = load.take("pos_embed", {1, rows, width});
  if (registers > 0) std::ranges::copy(load.take("reg_token", {1, registers, width}), std::back_inserter(prefix));
  // The patches' positions are a square. Before them come those of no token, of the class token, or of registers too.
  const int side = std::sqrt(rows), new_side = settings_.crop / patch;
  const int64_t leading = rows - side * side;
  require(side > 0 && (leading <= 1 || leading == 1 + registers), "{}: its {} positions are not a square grid",
          weights.source, rows);
  for (int64_t i = 0; i < leading * width; ++i) prefix[i] += positions[i];
  positions.erase(positions.begin(), positions.begin() + leading * width);
  if (side != new_side) {
    positions = resample_grid(positions, side, new_side, width,
                              settings_.smooth_positions ? Interpolation::kBicubic : Interpolation::kPlainBicubic);
  }
  prefix_ = Tensor::from(device, {1 + registers, width}, prefix);
  positions_ = Tensor::from(device, {new_side * new_side, width}, positions);

  for (std::string name = "blocks.0."; load.has(name + "norm1.weight");
       name = fmt::format("blocks.{}.", blocks_.size())) {
    const int64_t expanded = load.extent(name + "mlp.fc1.weight", 0), hidden = load.extent(name + "mlp.fc2.weight", 1);
    blocks_.push_back({load.norm(name + "norm1", width), load.norm(name + "norm2", width),
                       load.linear(name + "attn.qkv", width, 3 * width),
                       load.linear(name + "attn.proj", width, width, name + "ls1.gamma"),
                       load.linear(name + "mlp.fc1", width, expanded == 2 * hidden ? expanded : hidden),
                       load.linear(name + "mlp.fc2", hidden, width, name + "ls2.gamma")});
  }
  final_norm_ = load.norm("norm", width);
  load.finish();
  require(!blocks_.empty(), "{}: a vision transformer with no blocks", weights.source);
}

// [tiles, tokens, width]
Tensor Vit::embed(const Tensor& rgb) const {
  PixelScale scale{settings_.mean, settings_.deviation};
  constexpr float kWhite = 255;
  for (int c = 0; c < 3; ++c) {
    scale.mean[c] *= kWhite;
    scale.deviation[c] *= kWhite;
  }
  const Tensor patches = conv2d(normalise_pixels(rgb, scale), patch_filter_,
                                {.stride = patch_filter_.dim(1), .bias = patch_bias_, .padded = false});
  return concat({prefix_ + Tensor::full(rgb.device(), {rgb.dim(0), 1, 1}, 0),
                 reshape(patches, {rgb.dim(0), positions_.dim(0), positions_.dim(1)}) + positions_},
                1);
}

Tensor Vit::forward(const Tensor& rgb) const {
  const int64_t tiles = rgb.dim(0), width = prefix_.dim(1), tokens = prefix_.dim(0) + positions_.dim(0);
  const auto some_tokens = [&](const Tensor& x, int64_t first, int64_t count) {
    return slice(reshape(x, {tiles, tokens, width}), 1, first, count);
  };
  const auto class_tokens = [&](const Tensor& x) { return reshape(some_tokens(x, 0, 1), {tiles, width}); };
  Tensor stream = reshape(embed(rgb), {tiles * tokens, width}), update;
  const auto add_and_normalise = [&](const Norm& norm) {
    const NormalisedSum result =
        add_and_layer_norm(std::exchange(stream, {}), update, norm.gain, norm.bias, settings_.epsilon);
    stream = result.sum;
    return result.normalised;
  };
  for (const Block& block : blocks_) {
    Tensor mixed = self_attention(block.qkv(add_and_normalise(block.attention_norm)), tiles, settings_.heads);
    if (&block == &blocks_.back() && !settings_.patch_mean) {  // No other token is read again.
      mixed = class_tokens(mixed);
      stream = class_tokens(stream);
    }
    update = block.project(mixed);
    const bool gated = block.expand.weight.dim(0) > block.contract.weight.dim(1);
    update = block.contract(
        activate(block.expand(add_and_normalise(block.mlp_norm)), gated ? Nonlinearity::kSwiglu : Nonlinearity::kGelu));
  }
  Tensor out = to_real(add_and_normalise(final_norm_));
  if (!settings_.patch_mean) return out;
  return concat(
      {class_tokens(out), reshape(mean(some_tokens(out, prefix_.dim(0), positions_.dim(0)), 1), {tiles, width})}, 1);
}

StateDict Vit::seeded_weights(int64_t width, int depth, uint64_t seed) {
  Parameters parameters(Device::cpu(), seed);
  const auto norm = [&](const std::string& name) {
    parameters.add(name + ".weight", {width}, {1, 0.1});
    parameters.add(name + ".bias", {width}, Init::uniform(0.1));
  };
  constexpr int64_t kPatchSize = 16, kPatchesAcross = 14, kHeadSize = 64;
  const Conv patches(parameters, "patch_embed.proj", {3, width, kPatchSize});
  parameters.add("cls_token", {1, 1, width}, Init::uniform(1));
  parameters.add("pos_embed", {1, 1 + kPatchesAcross * kPatchesAcross, width}, Init::uniform(1));
  for (int block = 0; block < depth; ++block) {
    const std::string name = fmt::format("blocks.{}.", block);
    for (const char* layer : {"norm1", "norm2"}) norm(name + layer);
    for (const auto& [layer, inputs, outputs] :
         {std::tuple("attn.qkv", 1, 3), {"attn.proj", 1, 1}, {"mlp.fc1", 1, 4}, {"mlp.fc2", 4, 1}}) {
      Linear::uniform(parameters, name + layer, inputs * width, outputs * width);
    }
  }
  norm("norm");
  StateDict weights{.source = "seeded weights"};
  store(parameters, weights);
  VitSettings{.heads = static_cast<int>(width / kHeadSize),
              .mean = {0.485F, 0.456F, 0.406F},
              .deviation = {0.229F, 0.224F, 0.225F}}
      .store(weights);
  return weights;
}

}  // namespace milgrad
