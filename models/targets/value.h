#pragma once

#include "milgrad/models/targets/target.h"

namespace milgrad {

// The mean of d²/2 where the difference d is under 1, and of |d| − 1/2 elsewhere.
Tensor smooth_l1(const Tensor& predicted, const Tensor& truth);

// A number. The network learns it standardised on its training bags, so its unit doesn't matter.
class ValueTarget : public Target {
 public:
  static constexpr const char* kName = "value";
  static constexpr const char* kValueColumn = "target.value";  // Standardised.

  int64_t outputs(int64_t /*classes*/, int /*batch*/) const override { return 1; }
  std::vector<Numbers> columns(const BagStore& bags, const std::vector<int>& training) const override;
  Tensor loss(const Tensor& logits, const Batch& batch) const override;
  Tensor predictions(const Tensor& logits) const override { return logits; }
  OutputScale scale(const BagStore& bags, const std::vector<int>& training,
                    const std::function<double(int bag)>& predict) const override;
};

}  // namespace milgrad
