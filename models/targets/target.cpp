#include "milgrad/models/targets/target.h"

#include <algorithm>
#include <numeric>

#include "milgrad/kernels/error.h"
#include "milgrad/models/targets/classes.h"
#include "milgrad/models/targets/survival.h"
#include "milgrad/models/targets/value.h"

namespace milgrad {
namespace {

// From [tiles, weights] to [tiles].
std::vector<float> weighted_columns(const std::vector<float>& map, const std::vector<double>& weights) {
  std::vector<float> sums(map.size() / weights.size());
  for (size_t tile = 0; tile < sums.size(); ++tile)
    sums[tile] = std::inner_product(weights.begin(), weights.end(), &map[tile * weights.size()], 0.0);
  return sums;
}

// The tiles' shares of the attention. They are equal if there is none.
std::vector<double> attention_shares(const Scores& scores) {
  std::vector<double> shares(scores.tiles, 1);
  if (!scores.attention.empty()) {
    const float highest = std::ranges::max(scores.attention);
    std::ranges::transform(scores.attention, shares.begin(), [&](float score) { return std::exp(score - highest); });
  }
  const double total = std::reduce(shares.begin(), shares.end());
  for (double& share : shares) share /= total;
  return shares;
}

// A Cox model's bias is arbitrary, so a term's sign means nothing until the rest of the distance from the typical
// patient is shared out among the tiles.
void make_evidence_sum_to(Scores& scores, double distance) {
  if (scores.evidence.empty()) return;
  const double rest = distance - std::accumulate(scores.evidence.begin(), scores.evidence.end(), 0.0);
  const std::vector<double> shares = attention_shares(scores);
  for (size_t tile = 0; tile < shares.size(); ++tile) scores.evidence[tile] += rest * shares[tile];
}

}  // namespace

Scores Target::link(Scores scores, const OutputScale& scale) const {
  const GradMode on(true);
  const int64_t outputs = std::ssize(scores.predictions);
  const Tensor logits = Tensor::from_doubles(Device::reference(), {1, outputs}, scores.predictions);
  if (has_classes()) {
    scores.predictions = predictions(logits).values();
    return scores;
  }
  const Tensor distance = (predictions(logits.require_grad()) - scale.typical_output) * scale.factor;
  scores.predictions = {scale.typical + distance.item()};

  // Each logit's evidence counts by how fast the prediction moves with that logit.
  backward(distance);
  scores.evidence = weighted_columns(scores.evidence, logits.grad().values());
  scores.attention = weighted_columns(scores.attention, std::vector(outputs, 1.0 / outputs));
  scores.tile_probability.clear();
  make_evidence_sum_to(scores, scores.predictions[0] - scale.typical);
  return scores;
}

const Target& target_named(const std::string& name) {
  static const ClassTarget classes;
  static const ValueTarget value;
  static const SurvivalTarget survival;
  if (name == ClassTarget::kName) return classes;
  if (name == ValueTarget::kName) return value;
  if (name == SurvivalTarget::kName) return survival;
  fail("this milgrad doesn't know the target '{}'", name);
}

}  // namespace milgrad
