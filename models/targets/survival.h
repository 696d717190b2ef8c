#pragma once

#include "milgrad/models/targets/target.h"

namespace milgrad {

// The mean negative log-likelihood of discrete hazards. `logits` [rows, bins] give the chance of an event in each bin
// of time, for one who has reached it. `bins` and `events` are [rows, 1]: the bin of the last follow-up, from 0, and 1
// or 0.
Tensor hazard_loss(const Tensor& logits, const Tensor& bins, const Tensor& events);

// The time to an event, which may be censored. Cox's loss compares the bags of a step, so with one bag a step the
// network gives discrete hazards instead. Either way it predicts a risk, and a higher one means sooner.
class SurvivalTarget : public Target {
 public:
  static constexpr const char* kName = "survival";
  static constexpr const char* kTimeColumn = "target.time";
  static constexpr const char* kEventColumn = "target.event";
  static constexpr const char* kBinColumn = "target.bin";
  static constexpr int kBins = 4;  // Between the quartiles of the training bags' event times.

  int64_t outputs(int64_t /*classes*/, int batch) const override { return batch == 1 ? kBins : 1; }
  std::vector<Numbers> columns(const BagStore& bags, const std::vector<int>& training) const override;
  Tensor loss(const Tensor& logits, const Batch& batch) const override;
  Tensor predictions(const Tensor& logits) const override;
  // The median training bag gets 0, and the unit is their standard deviation, so that folds can be pooled.
  OutputScale scale(const BagStore& bags, const std::vector<int>& training,
                    const std::function<double(int bag)>& predict) const override;
};

}  // namespace milgrad
