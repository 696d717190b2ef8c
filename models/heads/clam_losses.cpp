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

ClamLosses::ClamLosses(const Network& network, ClamLossOptions options)
    : clam_(dynamic_cast<const Clam&>(network.head())), options_(std::move(options)) {
  const int64_t longest = std::max(options_.ranked, options_.sampled);
  require(std::min(options_.ranked, options_.sampled) > 0 && longest <= 1'000'000,
          "B and K must be from 1 to 1,000,000");
  const Device& device = network.parameters().device();
  std::vector<int32_t> classes(network.config().outputs);
  std::iota(classes.begin(), classes.end(), 0);
  classes_ = Tensor::from_indices(device, classes);
  std::vector<int32_t> labels(2 * longest);
  std::fill_n(labels.begin(), longest, 1);
  ones_then_zeros_ = Tensor::from_indices(device, labels);
}

ClamLosses::Instances ClamLosses::top_and_bottom(const HeadOutput& slide, int32_t label, int64_t top,
                                                 int64_t bottom) const {
  if (top + bottom == 0) return {};
  return {.hidden = gather(slide.hidden, top_k(slide.attention, clam_.branch_of(label), top, bottom)),
          .positives = top};
}

ClamLosses::Instances ClamLosses::top_as_negatives(const HeadOutput& slide, int32_t label, int64_t top) const {
  return {.hidden = top_and_bottom(slide, label, top, 0).hidden, .positives = 0};
}

ClamLosses::Instances ClamLosses::by_truth(const HeadOutput& slide, const TileTruth& truth, int64_t tumor,
                                           int64_t other, Noise& noise) {
  std::vector<Draw> draws{{truth.tumor, std::min(tumor, truth.tumor.size()), noise.stream()}};
  if (truth.other && other > 0) draws.push_back({truth.other, std::min(other, truth.other.size()), noise.stream()});
  return {gather(slide.hidden, sample(draws)), draws[0].count};
}

Tensor ClamLosses::slide_loss(double weight, const HeadOutput& slide, int32_t label) const {
  return weighted(weight, options_.custom.slide_loss, kCrossEntropy, slide.logits, classes_.view(label, {1}));
}

Tensor ClamLosses::instance_loss(double weight, const Instances& instances, int32_t head,
                                 const math::LogSumLoss& usual) const {
  const Tensor labels =
      ones_then_zeros_.view(ones_then_zeros_.size() / 2 - instances.positives, {instances.hidden.dim(0)});
  return weighted(weight, options_.custom.tile_loss, usual, clam_.tile_logits(instances.hidden, head), labels);
}

Tensor ClamLosses::clam(const HeadOutput& slide, int32_t label) const {
  constexpr double kSlideWeight = 0.7;
  constexpr double kInstanceWeight = 0.3;
  const int64_t ranked = ranked_in(slide);
  const int64_t classes = classes_.size();
  Tensor loss = slide_loss(kSlideWeight, slide, label);
  if (ranked == 0) return loss;
  const double weight = options_.subtyping ? kInstanceWeight / static_cast<double>(classes) : kInstanceWeight;
  loss = loss + instance_loss(weight, top_and_bottom(slide, label, ranked, ranked), label, kSmoothSvm);
  if (!options_.subtyping) return loss;
  for (int32_t head = 0; head < classes; ++head) {
    if (head != label) loss = loss + instance_loss(weight, top_as_negatives(slide, head, ranked), head, kSmoothSvm);
  }
  return loss;
}

Tensor ClamLosses::mixed(const HeadOutput& slide, int32_t label, const TileTruth& truth, double slide_weight,
                         Noise& noise) const {
  const int64_t ranked = ranked_in(slide);
  if (ranked == 0) return slide_loss(slide_weight, slide, label);
  Instances instances;
  if (label != kTumorClass) {
    instances = top_as_negatives(slide, kTumorClass, ranked);
  } else if (truth.tumor) {
    instances = by_truth(slide, truth, options_.sampled, options_.sampled, noise);
  } else {
    instances = top_and_bottom(slide, kTumorClass, ranked, ranked);
  }
  return slide_loss(slide_weight, slide, label) + instance_loss(1 - slide_weight, instances, kTumorClass, kSmoothSvm);
}

Tensor ClamLosses::ms_clam(const HeadOutput& tumor, const TileTruth& truth, const HeadOutput& normal,
                           Noise& noise) const {
  constexpr double kSlidesWeight = 0.6;  // Shared by the two.
  constexpr double kInstanceWeight = 0.4;
  Tensor loss = slide_loss(kSlidesWeight / 2, tumor, kTumorClass) +
                slide_loss(kSlidesWeight / 2, normal, kNormalClass) + normal_attention_loss(normal.attention);
  if (truth.tumor) loss = loss + tumor_attention_loss(tumor.attention, truth.tumor);
  if (ranked_in(tumor) == 0) return loss;

  // Half of the negatives come from the tumour slide, and the normal slide gives the rest.
  const int64_t positives = truth.tumor ? std::min(options_.sampled, truth.tumor.size()) : ranked_in(tumor);
  Instances instances = truth.tumor ? by_truth(tumor, truth, positives, positives / 2, noise)
                                    : top_and_bottom(tumor, kTumorClass, positives, positives / 2);
  const int64_t missing = std::min(2 * positives - instances.hidden.dim(0), normal.hidden.dim(0));
  instances.hidden = concat({instances.hidden, top_as_negatives(normal, kTumorClass, missing).hidden}, 0);
  return loss + instance_loss(kInstanceWeight, instances, kTumorClass, kCrossEntropy);
}

}  // namespace milgrad
