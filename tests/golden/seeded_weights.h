// Weights that depend only on each tensor's name and shape. They owe nothing to the way in which milgrad's networks
// draw their first weights, so a change there leaves them as they are. vit_values.py makes the same ones.
#pragma once

#include <fmt/format.h>

#include "milgrad/engine/random.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {

using TensorShapes = std::map<std::string, std::vector<int64_t>>;

struct SeededRange {
  double low, high;
};

// Ranges that keep a network's activations near 1, and in which no tensor is all zeros or all ones.
inline SeededRange seeded_range(const std::string& name, const std::vector<int64_t>& shape) {
  if (name == "first_moment") return {-1e-2, 1e-2};
  if (name == "second_moment") return {1e-5, 1e-4};
  if (name.ends_with("_token") || name == "pos_embed") return {-1, 1};
  if (shape.size() > 1) {
    const int64_t inputs = checked_count(shape) / shape[0];
    const double bound = std::sqrt(3.0 / static_cast<double>(inputs));
    return {-bound, bound};
  }
  const bool is_scale = name.ends_with("weight") || name.ends_with("gamma") || name.ends_with("running_var");
  if (is_scale) return {0.5, 1.5};
  return {-0.1, 0.1};
}

inline std::vector<float> seeded_values(const std::string& name, const std::vector<int64_t>& shape) {
  constexpr uint64_t kHashBase = 131;
  uint64_t seed = 0;
  for (const char letter : name) seed = seed * kHashBase + letter;
  const SeededRange range = seeded_range(name, shape);
  Random random(seed);
  std::vector<float> values(checked_count(shape));
  for (float& value : values) value = static_cast<float>(random.uniform(range.low, range.high));
  return values;
}

inline StateDict seeded_state(const TensorShapes& shapes) {
  StateDict state{.source = "seeded weights"};
  for (const auto& [name, shape] : shapes) {
    state.tensors[name] = StoredTensor::from_floats(shape, seeded_values(name, shape));
  }
  return state;
}

struct SmallVit {
  static constexpr int kSide = 32, kPatch = 8, kBlocks = 2, kHeads = 2;

  int64_t width = 32;
  int64_t registers = 0;
  bool swiglu = false;
  bool layer_scale = false;

  // Under timm's names.
  TensorShapes shapes() const {
    constexpr int64_t kPatches = int64_t{kSide / kPatch} * (kSide / kPatch);
    const int64_t hidden = 2 * width;
    TensorShapes all{{"cls_token", {1, 1, width}}, {"pos_embed", {1, 1 + registers + kPatches, width}}};
    const auto add_layer = [&](const std::string& name, const std::vector<int64_t>& weight_shape) {
      all[name + ".weight"] = weight_shape;
      all[name + ".bias"] = {weight_shape[0]};
    };
    if (registers > 0) all["reg_token"] = {1, registers, width};
    add_layer("patch_embed.proj", {width, 3, kPatch, kPatch});
    for (int index = 0; index < kBlocks; ++index) {
      const std::string block = fmt::format("blocks.{}.", index);
      add_layer(block + "norm1", {width});
      add_layer(block + "attn.qkv", {3 * width, width});
      add_layer(block + "attn.proj", {width, width});
      add_layer(block + "norm2", {width});
      add_layer(block + "mlp.fc1", {swiglu ? 2 * hidden : hidden, width});
      add_layer(block + "mlp.fc2", {width, hidden});
      if (!layer_scale) continue;
      all[block + "ls1.gamma"] = {width};
      all[block + "ls2.gamma"] = {width};
    }
    add_layer("norm", {width});
    return all;
  }
};

inline TensorShapes resnet18_shapes() {
  TensorShapes all;
  const auto add_layer = [&](const std::string& conv, const std::string& norm, const std::vector<int64_t>& filter) {
    all[conv + ".weight"] = filter;
    for (const char* part : {".weight", ".bias", ".running_mean", ".running_var"}) all[norm + part] = {filter[0]};
  };
  int64_t inputs = 64;
  add_layer("conv1", "bn1", {inputs, 3, 7, 7});
  for (int layer = 1; layer <= 4; ++layer) {
    const int64_t outputs = 32 << layer;
    for (int index = 0; index < 2; ++index) {
      const std::string block = fmt::format("layer{}.{}.", layer, index);
      add_layer(block + "conv1", block + "bn1", {outputs, inputs, 3, 3});
      add_layer(block + "conv2", block + "bn2", {outputs, outputs, 3, 3});
      if (inputs != outputs) add_layer(block + "downsample.0", block + "downsample.1", {outputs, inputs, 1, 1});
      inputs = outputs;
    }
  }
  return all;
}

}  // namespace milgrad
