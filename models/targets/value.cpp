#include "milgrad/models/targets/value.h"

#include "milgrad/engine/ops.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/statistics.h"

namespace milgrad {
namespace {

OutputScale standardising(const BagStore& bags, const std::vector<int>& training) {
  std::vector<double> values(training.size());
  std::ranges::transform(training, values.begin(), [&](int bag) { return bags[bag].value; });
  const auto [least, most] = std::ranges::minmax(values);
  require(least < most, "every training patient of a fold has the value {}, so there is nothing to learn", least);
  const auto [mean, deviation] = mean_and_deviation(values);
  return {.typical = mean, .factor = deviation};
}

}  // namespace

Tensor smooth_l1(const Tensor& predicted, const Tensor& truth) {
  const Tensor distance = abs(predicted - truth);
  const Tensor capped = minimum(distance, 1);
  return mean(capped * (distance - capped / 2));
}

std::vector<Numbers> ValueTarget::columns(const BagStore& bags, const std::vector<int>& training) const {
  const OutputScale scale = standardising(bags, training);
  std::vector<Numbers> numbers(bags.size());
  for (int bag = 0; bag < bags.size(); ++bag)
    numbers[bag][kValueColumn] = (bags[bag].value - scale.typical) / scale.factor;
  return numbers;
}

Tensor ValueTarget::loss(const Tensor& logits, const Batch& batch) const {
  return smooth_l1(logits, batch.column(kValueColumn));
}

OutputScale ValueTarget::scale(const BagStore& bags, const std::vector<int>& training,
                               const std::function<double(int bag)>& /*predict*/) const {
  return standardising(bags, training);
}

}  // namespace milgrad
