#include "milgrad/weights/names.h"

#include <algorithm>
#include <cstdio>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/vit_files.h"

namespace milgrad {
namespace {

constexpr int64_t kMostClamClasses = 1000;

std::string without_prefix(const std::string& name, std::string_view prefix) {
  return name.starts_with(prefix) ? name.substr(prefix.size()) : name;
}

// From the name in Hugging Face's ResNet.
std::string timm_resnet_name(const std::string& saved) {
  std::string name = without_prefix(saved, "resnet.");
  const std::string leaf = name.substr(std::min(name.rfind('.'), name.size()));
  const bool norm = name.ends_with("normalization" + leaf);
  const char* layer_type = norm ? "bn" : "conv";
  if (name.starts_with("classifier.1.")) return "fc" + leaf;
  if (name.starts_with("embedder.embedder.")) return fmt::format("{}1{}", layer_type, leaf);
  int stage = 0;
  int block = 0;
  int layer = 0;
  switch (std::sscanf(name.c_str(), "encoder.stages.%4d.layers.%4d.layer.%4d", &stage, &block, &layer)) {
    case 3: return fmt::format("layer{}.{}.{}{}{}", stage + 1, block, layer_type, layer + 1, leaf);
    case 2: return fmt::format("layer{}.{}.downsample.{:d}{}", stage + 1, block, norm, leaf);
    default: return name;
  }
}

// One of our layers and the layers of CLAM whose rows it stacks.
struct StackedLayer {
  std::string ours;
  std::vector<std::string> theirs;
};

std::vector<StackedLayer> clam_layers(const std::string& attention, int64_t classifiers, int64_t instance_heads) {
  const auto numbered = [](const char* name, int64_t count) {
    std::vector<std::string> names(count);
    for (int64_t c = 0; c < count; ++c) names[c] = fmt::format("{}.{}", name, c);
    return names;
  };
  std::vector<StackedLayer> layers = {
      {"embed", {"attention_net.0"}},
      {"attention.gates", {attention + ".attention_a.0", attention + ".attention_b.0"}},
      {"attention.score", {attention + ".attention_c"}},
      {"classify", classifiers > 1 ? numbered("classifiers", classifiers) : std::vector<std::string>{"classifiers"}}};
  if (instance_heads > 0) layers.push_back({"instance", numbered("instance_classifiers", instance_heads)});
  return layers;
}

std::vector<int64_t> layer_shape(const StateDict& state, const std::string& name) {
  const auto found = state.tensors.find(name);
  require(found != state.tensors.end() && !found->second.shape.empty(),
          "{}: not a CLAM model with gated attention: it has no '{}'", state.source, name);
  return found->second.shape;
}

StateDict from_clam(const StateDict& clam) {
  const auto count = [&](const char* list) {
    int64_t size = 0;
    while (clam.tensors.contains(fmt::format("{}.{}.weight", list, size))) ++size;
    return size;
  };
  // CLAM's attention module moves up one place when a dropout layer comes before it.
  const char* attention =
      clam.tensors.contains("attention_net.2.attention_c.weight") ? "attention_net.2" : "attention_net.3";
  StateDict head{clam.source, {}, clam.metadata};
  for (const StackedLayer& layer : clam_layers(attention, count("classifiers"), count("instance_classifiers"))) {
    for (const char* leaf : {".weight", ".bias"}) {
      std::vector<int64_t> shape = layer_shape(clam, layer.theirs[0] + leaf);
      std::vector<float> values;
      for (const std::string& part : layer.theirs)
        std::ranges::copy(clam.floats(part + leaf, shape), back_inserter(values));
      shape[0] *= std::ssize(layer.theirs);
      head.tensors[layer.ours + leaf] = StoredTensor::from_floats(shape, std::move(values));
    }
  }
  return head;
}

}  // namespace

StateDict canonical_names(const StateDict& state) {
  const bool hugging_face_resnet = std::ranges::any_of(
      state.tensors, [](const auto& item) { return item.first.ends_with("embedder.embedder.convolution.weight"); });
  StateDict renamed{state.source, {}, state.metadata};
  for (const auto& [saved, tensor] : state.tensors) {
    if (saved.ends_with(".num_batches_tracked")) continue;
    // PyTorch's DataParallel adds "module." to the names of what it wraps.
    std::string name = without_prefix(saved, "module.");
    if (hugging_face_resnet) name = timm_resnet_name(name);
    if (name.starts_with("attention_net.module."))
      name = "attention_net." + without_prefix(name, "attention_net.module.");
    require(!renamed.tensors.contains(name), "{}: two of its tensors stand for '{}'", state.source, name);
    renamed.tensors[name] = tensor;
  }
  return renamed.tensors.contains("attention_net.0.weight") ? from_clam(renamed) : timm_vit_names(std::move(renamed));
}

StateDict clam_names(const StateDict& head) {
  const int64_t branches = layer_shape(head, "attention.score.weight")[0];
  const int64_t heads = head.tensors.contains("instance.weight") ? layer_shape(head, "instance.weight")[0] / 2 : 0;
  require(std::max(branches, heads) <= kMostClamClasses, "{}: over the limit of {} classes", head.source,
          kMostClamClasses);
  StateDict clam{.source = head.source};
  for (const StackedLayer& layer : clam_layers("attention_net.3", branches, heads)) {
    for (const char* leaf : {".weight", ".bias"}) {
      std::vector<int64_t> shape = layer_shape(head, layer.ours + leaf);
      const StoredTensor& whole = head.tensors.at(layer.ours + leaf);
      require(shape[0] % std::ssize(layer.theirs) == 0, "{}: the rows of '{}' don't divide among {} layers",
              head.source, layer.ours, layer.theirs.size());
      shape[0] /= std::ssize(layer.theirs);
      const size_t size = whole.bytes.size() / layer.theirs.size();
      for (size_t i = 0; i < layer.theirs.size(); ++i) {
        clam.tensors[layer.theirs[i] + leaf] = {whole.type, shape, whole.bytes.subspan(i * size, size), whole.owner};
      }
    }
  }
  return clam;
}

}  // namespace milgrad
