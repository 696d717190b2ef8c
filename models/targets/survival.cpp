#include "milgrad/models/targets/survival.h"

#include "milgrad/engine/fused_ops.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/statistics.h"

namespace milgrad {

// With h = σ(z), living through a bin costs −log(1 − h) = softplus(z), and an event in it −log h = softplus(−z).
Tensor hazard_loss(const Tensor& logits, const Tensor& bins, const Tensor& events) {
  const Tensor each_bin = cumsum(Tensor::full(logits.device(), {1, logits.dim(1)}, 1), 1) - 1;
  const Tensor ended = equal(each_bin, bins) * events;
  const Tensor lived_through = less_equal(each_bin, bins) - ended;
  return mean(sum(lived_through * softplus(logits) + ended * softplus(-logits), 1));
}

std::vector<Numbers> SurvivalTarget::columns(const BagStore& bags, const std::vector<int>& training) const {
  std::vector<double> event_times;
  for (const int bag : training) {
    if (bags[bag].event) event_times.push_back(bags[bag].value);
  }
  require(!event_times.empty(), "no training patient of a fold has an event, so there is nothing to learn");
  std::vector<double> edges;
  for (int bin = 1; bin < kBins; ++bin) edges.push_back(quantile(event_times, 1.0 * bin / kBins));

  std::vector<Numbers> numbers(bags.size());
  for (int bag = 0; bag < bags.size(); ++bag) {
    const double time = bags[bag].value;
    const auto bin = std::ranges::lower_bound(edges, time) - edges.begin();
    numbers[bag] = {{kTimeColumn, time}, {kEventColumn, bags[bag].event}, {kBinColumn, bin}};
  }
  return numbers;
}

Tensor SurvivalTarget::loss(const Tensor& logits, const Batch& batch) const {
  const Tensor& events = batch.column(kEventColumn);
  if (logits.dim(1) == 1) return cox_loss(logits, batch.column(kTimeColumn), events);
  return hazard_loss(logits, batch.column(kBinColumn), events);
}

Tensor SurvivalTarget::predictions(const Tensor& logits) const {
  if (logits.dim(1) == 1) return logits;
  const Tensor survival = exp(-cumsum(softplus(logits), 1));
  return -sum(survival, 1);
}

OutputScale SurvivalTarget::scale(const BagStore& /*bags*/, const std::vector<int>& training,
                                  const std::function<double(int bag)>& predict) const {
  std::vector<double> risks(training.size());
  std::ranges::transform(training, risks.begin(), predict);
  const auto [least, most] = std::ranges::minmax(risks);
  const double deviation = least < most ? mean_and_deviation(risks).second : 1;
  return {.typical_output = median(risks), .factor = 1 / deviation};
}

}  // namespace milgrad
