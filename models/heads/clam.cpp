#include "milgrad/models/heads/clam.h"

#include <algorithm>
#include <cmath>

#include "milgrad/kernels/error.h"
#include "milgrad/models/stored.h"

namespace milgrad {
namespace {

// On a CPU, a part's activations stay in cache. A GPU wants few launches.
int64_t part_size(const Device& device) { return device.info().on_host ? 2048 : 16384; }

// A large bag's activations would take as much memory again as its features. Pooling is a weighted mean and the
// classifier is linear, so the bag's logits are its parts', weighted by each part's share of the attention.
BagScores score_in_parts(const Clam& model, const Tensor& features) {
  const int64_t tiles = features.dim(0), classes = model.config().classes, part_tiles = part_size(features.device());
  BagScores whole{.logits = std::vector<double>(classes)};
  std::vector<std::vector<double>> part_logits;
  for (int64_t first = 0; first < tiles; first += part_tiles) {
    const BagScores part = model.score(slice(features, 0, first, std::min(part_tiles, tiles - first)));
    part_logits.push_back(part.logits);
    for (const auto field : {&BagScores::attention, &BagScores::evidence, &BagScores::tile_probability})
      (whole.*field).insert((whole.*field).end(), (part.*field).begin(), (part.*field).end());
  }
  for (int64_t c = 0; c < classes; ++c) {
    double highest = -INFINITY, total = 0;
    for (int64_t i = 0; i < tiles; ++i) highest = std::max<double>(highest, whole.attention[i * classes + c]);
    std::vector<double> weights(part_logits.size());
    for (int64_t i = 0; i < tiles; ++i) weights[i / part_tiles] += std::exp(whole.attention[i * classes + c] - highest);
    for (const double weight : weights) total += weight;
    for (int64_t i = 0; i < tiles; ++i) whole.evidence[i * classes + c] *= weights[i / part_tiles] / total;
    for (size_t part = 0; part < weights.size(); ++part)
      whole.logits[c] += weights[part] / total * part_logits[part][c];
  }
  const std::vector<float> logits(whole.logits.begin(), whole.logits.end());
  whole.probabilities = exp(log_softmax(Tensor::from(features.device(), {1, classes}, std::span(logits)), 1)).values();
  return whole;
}

}  // namespace

ClamConfig ClamConfig::of(const StateDict& stored, const std::string& prefix) {
  const auto shape = [&](const std::string& name) {
    const auto found = stored.tensors.find(prefix + name);
    require(found != stored.tensors.end() && found->second.shape.size() == 2,
            "{}: not a CLAM model: it has no matrix {}", stored.source, prefix + name);
    return found->second.shape;
  };
  const Shape embed = shape("embed.weight"), score = shape("attention.score.weight");
  return {embed[1], shape("classify.weight")[0], score[0] > 1, embed[0], score[1]};
}

Clam::Clam(const Device& device, const ClamConfig& config, uint64_t seed, Parameters::Source source)
    : config_(config),
      parameters_(device, seed, std::move(source)),
      embed_(Linear::xavier(parameters_, "embed", config.inputs, config.hidden)),
      gates_(Linear::xavier(parameters_, "attention.gates", config.hidden, config.attention, 2)),
      score_(
          Linear::xavier(parameters_, "attention.score", config.attention, config.multi_branch ? config.classes : 1)),
      classify_(config.multi_branch ? Linear::xavier(parameters_, "classify", config.hidden, 1, config.classes)
                                    : Linear::xavier(parameters_, "classify", config.hidden, config.classes)),
      instance_(Linear::xavier(parameters_, "instance", config.hidden, 2, config.classes)) {}

Clam Clam::load(const Device& device, const StateDict& stored, const std::string& prefix) {
  return {device, ClamConfig::of(stored, prefix), 0, stored_source(stored, prefix)};
}

ClamOutput Clam::forward(const Tensor& features, Noise& noise) const {
  const Tensor hidden = embed_(features, Activation::kRelu, noise.dropout(config_.dropout));
  // The paper drops from both gates. Their product survives only if both do, so one mask at the joint rate is the same.
  const double joint_rate = 1 - (1 - config_.dropout) * (1 - config_.dropout);
  const Tensor scores = gated_attention(gates_(hidden), score_.weight, score_.bias, noise.dropout(joint_rate));
  return {.logits = classify(attention_pool(scores, hidden)), .scores = scores, .hidden = hidden};
}

Tensor Clam::classify(const Tensor& pooled) const {
  return config_.multi_branch ? row_dots(pooled, classify_.weight, classify_.bias) : classify_(pooled);
}

Tensor Clam::tile_logits(const Tensor& hidden, int64_t head) const {
  return linear(hidden, slice(instance_.weight, 0, 2 * head, 2), slice(instance_.bias, 0, 2 * head, 2));
}

BagScores Clam::score(const Tensor& features) const {
  const GradMode off(false);
  if (features.dim(0) > part_size(features.device())) return score_in_parts(*this, features);
  Noise none;
  const ClamOutput output = forward(features, none);
  const Tensor hidden = to_real(output.hidden), zeros = Tensor::full(hidden.device(), {config_.classes}, 0);
  const Tensor heads = reshape(instance_(hidden), {hidden.dim(0) * config_.classes, 2});
  return {.logits = output.logits.values(),
          .probabilities = exp(log_softmax(output.logits, 1)).values(),
          .attention = (output.scores + zeros).floats(),
          .evidence = (exp(log_softmax(output.scores, 0)) * linear(hidden, classify_.weight, {})).floats(),
          .tile_probability = sigmoid(slice(heads, 1, 1, 1) - slice(heads, 1, 0, 1)).floats()};
}

}  // namespace milgrad
