#pragma once

#include "milgrad/kernels/math/scalar.h"

namespace milgrad::math {

enum class Method { kAdam, kSgd };

// Weight decay is coupled: it is added to the gradient. SGD's momentum is `beta1`.
struct UpdateRule {
  Method method = Method::kAdam;
  double rate = 1e-3;
  double weight_decay = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

// A rule's constants at one step, counted from 1.
template <class T>
struct UpdateStep {
  T rate, decay, beta1, beta2, rest1, rest2, epsilon, unbias1, unbias2;

  MILGRAD_FORMULA UpdateStep(const UpdateRule& rule, int32_t step)
      : rate(rule.rate),
        decay(rule.weight_decay),
        beta1(rule.beta1),
        beta2(rule.beta2),
        rest1(1 - rule.beta1),
        rest2(1 - rule.beta2),
        epsilon(rule.epsilon),
        unbias1(-1 / std::expm1(step * std::log1p(-rest1))),  // 1 / (1 − β^step) without cancellation.
        unbias2(-1 / std::expm1(step * std::log1p(-rest2))) {}

  MILGRAD_FORMULA T adam(T weight, T gradient, T& mean, T& square) const {
    gradient += decay * weight;
    mean = beta1 * mean + rest1 * gradient;
    square = beta2 * square + rest2 * gradient * gradient;
    return weight - rate * unbias1 * mean / (std::sqrt(square * unbias2) + epsilon);
  }

  MILGRAD_FORMULA T sgd(T weight, T gradient, T& velocity) const {
    velocity = beta1 * velocity + gradient + decay * weight;
    return weight - rate * velocity;
  }
};

}  // namespace milgrad::math
