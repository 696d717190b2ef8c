#pragma once

#include "milgrad/kernels/math/scalar.h"

namespace milgrad::math {

enum class Nonlinearity {
  kGelu,    // x·Φ(x)
  kSwiglu,  // x·σ(x) of a row's first half, times its second half
};

MILGRAD_FORMULA double gelu(double x) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; }

// Φ by Abramowitz and Stegun's 7.1.26, which is good to 1e-7 and has no branch.
MILGRAD_FORMULA float gelu(float x) {
  const float t = reciprocal(1 + 0.3275911F * 0.70710678F * std::abs(x));
  const float series =
      t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
  const float tail = series * exp(-x * x / 2) / 2;
  return x * (x < 0 ? tail : 1 - tail);
}

template <class T>
MILGRAD_FORMULA T swiglu(T gate, T value) {
  return gate * sigmoid(gate) * value;
}

}  // namespace milgrad::math
