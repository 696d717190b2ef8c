#include "milgrad/models/heads/clam.h"

#include "milgrad/kernels/error.h"

namespace milgrad {

Clam::Clam(Parameters& parameters, const HeadConfig& config)
    : config_(config), multi_branch_(config.option("multi-branch", 0) != 0) {
  constexpr double kHiddenUnits = 512;
  constexpr double kAttentionUnits = 256;
  constexpr double kBigAttentionUnits = 384;
  const double usual_attention = config.option("big", 0) != 0 ? kBigAttentionUnits : kAttentionUnits;
  const auto hidden = static_cast<int64_t>(config.option("hidden-units", kHiddenUnits));
  const auto attention = static_cast<int64_t>(config.option("attention-units", usual_attention));
  const int64_t outputs = config.outputs;

  embed_ = Linear::xavier(parameters, "embed", config.inputs, hidden);
  gates_ = Linear::xavier(parameters, "attention.gates", hidden, attention, /*stacked=*/2);
  score_ = Linear::xavier(parameters, "attention.score", attention, multi_branch_ ? outputs : 1);
  if (multi_branch_) {
    classify_ = Linear::xavier(parameters, "classify", hidden, 1, /*stacked=*/outputs);
  } else {
    classify_ = Linear::xavier(parameters, "classify", hidden, outputs);
  }
  instance_ = Linear::xavier(parameters, "instance", hidden, 2, /*stacked=*/outputs);
}

HeadConfig Clam::config_of(const StateDict& stored, const std::string& prefix) {
  const auto shape = [&](const std::string& name) {
    const auto found = stored.tensors.find(prefix + name);
    require(found != stored.tensors.end() && found->second.shape.size() == 2,
            "{}: not a CLAM model: it has no matrix {}", stored.source, prefix + name);
    return found->second.shape;
  };
  const Shape embed = shape("embed.weight");
  const Shape score = shape("attention.score.weight");
  return {.name = kName,
          .inputs = embed[1],
          .outputs = shape("classify.weight")[0],
          .options = {{"multi-branch", score[0] > 1}, {"hidden-units", embed[0]}, {"attention-units", score[1]}}};
}

HeadOutput Clam::forward(const Tensor& features, const Segments& bags, Noise& noise) const {
  const Tensor hidden = embed_(features, Activation::kRelu, noise.dropout(config_.dropout));
  // The paper drops from both gates. Their product survives only if both do, so one mask at the joint rate is the same.
  const double joint_rate = 1 - (1 - config_.dropout) * (1 - config_.dropout);
  const Tensor attention = gated_attention(gates_(hidden), score_.weight, score_.bias, noise.dropout(joint_rate));
  const Tensor pooled = attention_pool(attention, hidden, bags);
  return {.logits = classify(pooled, bags.count()), .attention = attention, .hidden = hidden, .pooled = pooled};
}

Tensor Clam::classify(const Tensor& pooled, int64_t bags) const {
  if (!multi_branch_) return classify_(pooled);
  if (bags == 1) return row_dots(pooled, classify_.weight, classify_.bias);  // The same as below, in one kernel.
  const Tensor by_bag = reshape(pooled, {bags, config_.outputs, pooled.dim(1)});
  return reshape(sum(by_bag * classify_.weight, 2), {bags, config_.outputs}) + classify_.bias;
}

Tensor Clam::tile_logits(const Tensor& hidden, int64_t head) const {
  return linear(hidden, slice(instance_.weight, 0, 2 * head, 2), slice(instance_.bias, 0, 2 * head, 2));
}

TileMaps Clam::maps(const HeadOutput& output) const {
  const Tensor hidden = to_real(output.hidden);
  const Tensor weights = softmax(output.attention, 0);
  TileMaps maps{.attention = output.attention, .evidence = weights * linear(hidden, classify_.weight, {})};
  // Without tile labels, the instance heads learn only which tiles get attention.
  if (!config_.tile_labels) return maps;
  const int64_t tiles = hidden.dim(0);
  const Tensor pairs = reshape(instance_(hidden), {tiles * config_.outputs, 2});
  maps.probability = reshape(sigmoid(slice(pairs, 1, 1, 1) - slice(pairs, 1, 0, 1)), {tiles, config_.outputs});
  return maps;
}

}  // namespace milgrad
