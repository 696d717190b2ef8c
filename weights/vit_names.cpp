#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/vit_files.h"

namespace milgrad {
namespace {

// Applied in this order.
constexpr std::pair<std::string_view, std::string_view> kVitRenames[] = {
    {"^vit.", "^"},
    {"^dinov2.", "^"},
    {"^dinov2_with_registers.", "^"},
    {"^embeddings.patch_embeddings.projection.", "^patch_embed.proj."},
    {"^embeddings.position_embeddings", "^pos_embed"},
    {"^embeddings.", "^"},
    {"^register_tokens", "^reg_token"},
    {"^encoder.layer.", "^blocks."},
    {"^layernorm.", "^norm."},
    {".layernorm_before.", ".norm1."},
    {".layernorm_after.", ".norm2."},
    {".attention.attention.", ".attn."},
    {".attention.output.dense.", ".attn.proj."},
    {".intermediate.dense.", ".mlp.fc1."},
    {".output.dense.", ".mlp.fc2."},
    {".mlp.weights_in.", ".mlp.fc1."},
    {".mlp.weights_out.", ".mlp.fc2."},
    {".mlp.w12.", ".mlp.fc1."},
    {".mlp.w3.", ".mlp.fc2."},
    {".layer_scale1.lambda1", ".ls1.gamma"},
    {".layer_scale2.lambda1", ".ls2.gamma"},
};

std::string timm_vit_name(const std::string& saved) {
  std::string name = "^" + saved;
  for (const auto& [from, to] : kVitRenames) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  }
  return name.substr(1);
}

// Hugging Face keeps queries, keys and values apart.
void stack_qkv(StateDict& state, const std::string& attention, const std::string& leaf) {
  const auto query = state.tensors.find(attention + "query" + leaf);
  if (query == state.tensors.end() || query->second.shape.empty()) return;
  std::vector<int64_t> shape = query->second.shape;
  std::vector<float> values;
  for (const char* part : {"query", "key", "value"}) {
    const std::string name = fmt::format("{}{}{}", attention, part, leaf);
    std::ranges::copy(state.floats(name, shape), std::back_inserter(values));
    state.tensors.erase(name);
  }
  shape[0] *= 3;
  state.tensors[attention + "qkv" + leaf] = StoredTensor::from_floats(shape, std::move(values));
}

}  // namespace

bool is_vit(const StateDict& state) { return state.tensors.contains("patch_embed.proj.weight"); }

StateDict timm_vit_names(StateDict state) {
  if (std::ranges::none_of(state.tensors, [](const auto& item) { return item.first.ends_with("cls_token"); }))
    return state;
  StateDict renamed{state.source, {}, state.metadata};
  for (const auto& [saved, tensor] : state.tensors) {
    const std::string name = timm_vit_name(saved);
    const auto unused = [&](const char* start) { return name.starts_with(start); };
    if (std::ranges::none_of(std::array{"head.", "classifier.", "pooler.", "mask_token"}, unused))
      renamed.tensors[name] = tensor;
  }
  for (int block = 0; renamed.tensors.contains(fmt::format("blocks.{}.norm1.weight", block)); ++block) {
    for (const char* leaf : {".weight", ".bias"}) stack_qkv(renamed, fmt::format("blocks.{}.attn.", block), leaf);
  }
  return renamed;
}

}  // namespace milgrad
