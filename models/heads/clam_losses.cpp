#include "milgrad/models/heads/clam_losses.h"

#include <algorithm>
#include <numeric>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr math::LogSumLoss kCrossEntropy{}, kSmoothSvm = math::LogSumLoss::smooth_svm();

Tensor weighted(double weight, const Loss& custom, math::LogSumLoss usual, const Tensor& logits, const Tensor& labels) {
  if (custom) return weight * custom(logits, labels);
  usual.scale *= weight;
  return row_loss(usual, logits, labels);
}

// (1 / log m) Σ a log a over m tiles, which is −1 when they share all attention equally.
Tensor negative_entropy(const Tensor& log_attention) {
  const auto count = static_cast<double>(log_attention.size());
  return sum(exp(log_attention) * log_attention) * (count > 1 ? 1 / std::log(count) : 0);
}

}  // namespace

Tensor normal_attention_loss(const Tensor& scores) { return negative_entropy(log_softmax(scores, 0)); }

Tensor tumor_attention_loss(const Tensor& scores, const Tensor& tumor_tiles) {
  const Tensor log_attention = gather(log_softmax(scores, 0), tumor_tiles);
  // Attention sums to one, so what lies outside the tumour less what lies inside is 1 − 2·inside.
  return 1 - 2 * sum(exp(log_attention)) + negative_entropy(log_attention);
}

TileTruth TileTruth::of(const Device& device, const Bag& bag) {
  if (bag.tumor_tiles.empty()) return {};
  std::vector<int32_t> all(bag.tiles), other;
  std::iota(all.begin(), all.end(), 0);
  std::ranges::set_difference(all, bag.tumor_tiles, std::back_inserter(other));
  require(other.size() + bag.tumor_tiles.size() == all.size(), "tumour tiles must be rising indices into their bag");
  return {Tensor::from_indices(device, bag.tumor_tiles),
          other.empty() ? Tensor() : Tensor::from_indices(device, other)};
}

ClamLosses::ClamLosses(const Clam& model, ClamLossOptions options) : model_(model), options_(std::move(options)) {
  const int64_t longest = std::max(options_.ranked, options_.sampled);
  require(std::min(options_.ranked, options_.sampled) > 0 && longest <= 1'000'000,
          "B and K must be from 1 to 1,000,000");
  std::vector<int32_t> classes(model.config().classes), labels(2 * longest);
  std::iota(classes.begin(), classes.end(), 0);
  std::fill_n(labels.begin(), longest, 1);
  classes_ = Tensor::from_indices(model.parameters().device(), classes);
  ones_then_zeros_ = Tensor::from_indices(model.parameters().device(), labels);
}

ClamLosses::Instances ClamLosses::by_attention(const ClamOutput& slide, int32_t label, int64_t top, int64_t bottom,
                                               bool top_is_positive) const {
  if (top + bottom == 0) return {};
  return {gather(slide.hidden, top_k(slide.scores, model_.branch_of(label), top, bottom)), top_is_positive ? top : 0};
}

ClamLosses::Instances ClamLosses::by_truth(const ClamOutput& slide, const TileTruth& truth, int64_t tumor,
                                           int64_t other, Noise& noise) {
  std::vector<Draw> draws{{truth.tumor, std::min(tumor, truth.tumor.size()), noise.stream()}};
  if (truth.other && other > 0) draws.push_back({truth.other, std::min(other, truth.other.size()), noise.stream()});
  return {gather(slide.hidden, sample(draws)), draws[0].count};
}

Tensor ClamLosses::slide_loss(double weight, const ClamOutput& slide, int32_t label) const {
  return weighted(weight, options_.slide_loss, kCrossEntropy, slide.logits, classes_.view(label, {1}));
}

Tensor ClamLosses::instance_loss(double weight, const Instances& instances, int32_t head,
                                 const math::LogSumLoss& usual) const {
  const Tensor labels =
      ones_then_zeros_.view(ones_then_zeros_.size() / 2 - instances.positives, {instances.hidden.dim(0)});
  return weighted(weight, options_.tile_loss, usual, model_.tile_logits(instances.hidden, head), labels);
}

Tensor ClamLosses::abmil(const ClamOutput& slide, int32_t label) const { return slide_loss(1, slide, label); }

Tensor ClamLosses::clam(const ClamOutput& slide, int32_t label) const {
  const int64_t ranked = ranked_in(slide), classes = model_.config().classes;
  Tensor loss = slide_loss(0.7, slide, label);
  if (ranked == 0) return loss;
  const double weight = options_.subtyping ? 0.3 / static_cast<double>(classes) : 0.3;
  loss = loss + instance_loss(weight, by_attention(slide, label, ranked, ranked, true), label, kSmoothSvm);
  for (int32_t head = 0; options_.subtyping && head < classes; ++head) {
    if (head != label)
      loss = loss + instance_loss(weight, by_attention(slide, head, ranked, 0, false), head, kSmoothSvm);
  }
  return loss;
}

Tensor ClamLosses::mixed(const ClamOutput& slide, int32_t label, const TileTruth& truth, double slide_weight,
                         Noise& noise) const {
  const int64_t ranked = ranked_in(slide);
  if (ranked == 0) return slide_loss(slide_weight, slide, label);
  const int32_t tumor = options_.tumor;
  const Instances instances = label != tumor ? by_attention(slide, tumor, ranked, 0, false)  // No tile of it is tumour.
                              : truth.tumor  ? by_truth(slide, truth, options_.sampled, options_.sampled, noise)
                                             : by_attention(slide, tumor, ranked, ranked, true);
  return slide_loss(slide_weight, slide, label) + instance_loss(1 - slide_weight, instances, tumor, kSmoothSvm);
}

Tensor ClamLosses::ms_clam(const ClamOutput& tumor, const TileTruth& truth, const ClamOutput& normal,
                           Noise& noise) const {
  const int32_t label = options_.tumor;
  Tensor loss =
      slide_loss(0.6 / 2, tumor, label) + slide_loss(0.6 / 2, normal, 1 - label) + normal_attention_loss(normal.scores);
  if (truth.tumor) loss = loss + tumor_attention_loss(tumor.scores, truth.tumor);
  if (ranked_in(tumor) == 0) return loss;

  const int64_t positives = truth.tumor ? std::min(options_.sampled, truth.tumor.size()) : ranked_in(tumor);
  Instances instances = truth.tumor ? by_truth(tumor, truth, positives, positives / 2, noise)
                                    : by_attention(tumor, label, positives, positives / 2, true);
  const int64_t missing = std::min(2 * positives - instances.hidden.dim(0), normal.hidden.dim(0));
  instances.hidden = concat({instances.hidden, by_attention(normal, label, missing, 0, false).hidden}, 0);
  return loss + instance_loss(0.4, instances, label, kCrossEntropy);
}

}  // namespace milgrad
