#pragma once

#include "milgrad/engine/random.h"
#include "milgrad/engine/tensor.h"

namespace milgrad {

// The randomness of one training step: each use gets the next stream of the seed. The step number comes from `clock`,
// an optimiser's, on the device. Make a new one with the same seed for each step.
class Noise {
 public:
  Noise() = default;  // For evaluation: no dropout.
  explicit Noise(uint64_t seed, Tensor clock = {}) : streams_(seed), clock_(std::move(clock)), training_(true) {}

  bool training() const { return training_; }
  math::RandomStream stream() { return {streams_.bits(), clock_.buffer().as<int32_t>()}; }
  math::Dropout dropout(double rate) { return training_ && rate > 0 ? math::Dropout{rate, stream()} : math::Dropout{}; }

 private:
  Random streams_{0};
  Tensor clock_;
  bool training_ = false;
};

}  // namespace milgrad
