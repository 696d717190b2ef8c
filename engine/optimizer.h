#pragma once

#include "milgrad/engine/parameters.h"

namespace milgrad {

using math::UpdateRule;

inline UpdateRule adam(double rate, double weight_decay = 0, double beta2 = 0.999) {
  return {.rate = rate, .weight_decay = weight_decay, .beta2 = beta2};
}
inline UpdateRule adamw(double rate, double weight_decay) {
  return {.method = math::Method::kAdamW, .rate = rate, .weight_decay = weight_decay};
}
inline UpdateRule sgd(double rate, double weight_decay = 0, double momentum = 0) {
  return {.method = math::Method::kSgd, .rate = rate, .weight_decay = weight_decay, .beta1 = momentum};
}

// Moves a model's trained parameters and their gradients into flat buffers, so that a step is one kernel.
class Optimizer {
 public:
  Optimizer(const Parameters& parameters, const UpdateRule& rule);

  // Updates the weights from the gradients that backward passes have added up, and clears those. The schedule and
  // the clipping are computed on the device, so a step that is replayed follows them.
  void step() const;

  // The number of steps taken, as one int32 on the device.
  const Tensor& clock() const { return clock_; }
  const Tensor& gradients() const { return gradients_; }

  // What a checkpoint must hold besides the parameters.
  std::vector<NamedTensor> moments() const;
  void set_steps(int32_t steps) const;

 private:
  UpdateRule rule_;
  Tensor weights_, gradients_, first_moment_, second_moment_, shadow_, clock_;
  std::vector<int64_t> ends_;
};

}  // namespace milgrad
