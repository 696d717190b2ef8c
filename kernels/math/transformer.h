#pragma once

#include "milgrad/kernels/math/scalar.h"

namespace milgrad::math {

enum class Nonlinearity {
  kGelu,    // x·Φ(x)
  kSwiglu,  // x·σ(x) of a row's first half, times its second half
};

// The parts of a token's row of self-attention's input, in order.
enum QkvPart { kQueries, kKeys, kValues, kQkvParts };

// Φ, the standard normal distribution function.
MILGRAD_FORMULA double normal_cdf(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }

// By Abramowitz and Stegun's 7.1.26, which is good to 1e-7 and has no branch.
MILGRAD_FORMULA float normal_cdf(float x) {
  constexpr float kP = 0.3275911F, kRootHalf = 0.70710678F;
  constexpr float kA1 = 0.254829592F, kA2 = -0.284496736F, kA3 = 1.421413741F, kA4 = -1.453152027F, kA5 = 1.061405429F;
  const float t = reciprocal(1 + kP * kRootHalf * std::abs(x));
  const float series = t * (kA1 + t * (kA2 + t * (kA3 + t * (kA4 + t * kA5))));
  const float tail = series * exp(-x * x / 2) / 2;
  return x < 0 ? tail : 1 - tail;
}

template <class T>
MILGRAD_FORMULA T gelu(T x) {
  return x * normal_cdf(x);
}

template <class T>
MILGRAD_FORMULA T gelu_slope(T x) {
  constexpr auto kPeakDensity = static_cast<T>(0.3989422804014327);  // 1 / √(2π)
  return normal_cdf(x) + x * kPeakDensity * exp(-x * x / 2);
}

template <class T>
MILGRAD_FORMULA T swiglu(T gate, T value) {
  return gate * sigmoid(gate) * value;
}

// Its slope by the value is swiglu(gate, 1).
template <class T>
MILGRAD_FORMULA T swiglu_gate_slope(T gate, T value) {
  const T open = sigmoid(gate);
  return open * (1 + gate * (1 - open)) * value;
}

}  // namespace milgrad::math
