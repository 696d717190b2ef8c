#pragma once

#include "milgrad/kernels/math/scalar.h"

namespace milgrad::math {

// Adam and SGD add weight decay to the gradient. AdamW shrinks the weights by rate · weight_decay instead.
enum class Method { kAdam, kSgd, kAdamW };

// SGD's momentum is `beta1`.
struct UpdateRule {
  Method method = Method::kAdam;
  double rate = 1e-3;
  double weight_decay = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  int64_t warmup_steps = 0;  // The rate rises in a line, and is whole at this step.
  int64_t cosine_steps = 0;  // If not 0, all the steps, warm-up included. The rate falls to reach 0 after the last.
  double clip_norm = 0;      // If not 0, gradients whose joint L2 norm is larger are scaled down to it.

  // The share of the rate that a step takes. Steps count from 1.
  template <class T>
  MILGRAD_FORMULA T schedule(int32_t step) const {
    if (step <= warmup_steps) return static_cast<T>(step) / static_cast<T>(warmup_steps);
    if (cosine_steps == 0) return 1;
    if (step > cosine_steps) return 0;
    // (1 + cos(π · done)) / 2, written by the share that is left, which does not cancel near the end.
    const T left = static_cast<T>(cosine_steps - step + 1) / static_cast<T>(cosine_steps - warmup_steps);
    const T root = sin_pi(left / 2);
    return root * root;
  }
};

// What gradients with this sum of squares are multiplied by.
template <class T>
MILGRAD_FORMULA T clip_factor(T squares, T limit) {
  const T norm = std::sqrt(squares);
  return norm > limit ? limit / norm : 1;
}

// A rule's constants at one step, counted from 1.
template <class T>
struct UpdateStep {
  T rate, decay, shrink, beta1, beta2, rest1, rest2, epsilon, unbias1, unbias2;

  MILGRAD_FORMULA UpdateStep(const UpdateRule& rule, int32_t step)
      : rate(static_cast<T>(rule.rate) * rule.schedule<T>(step)),
        decay(rule.method == Method::kAdamW ? 0 : rule.weight_decay),
        shrink(rule.method == Method::kAdamW ? rate * static_cast<T>(rule.weight_decay) : 0),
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
    const T move = rate * unbias1 * mean / (std::sqrt(square * unbias2) + epsilon);
    return weight - (move + shrink * weight);
  }

  MILGRAD_FORMULA T sgd(T weight, T gradient, T& velocity) const {
    velocity = beta1 * velocity + gradient + decay * weight;
    return weight - rate * velocity;
  }
};

}  // namespace milgrad::math
