#pragma once

#include "milgrad/kernels/math/scalar.h"

namespace milgrad::math {

// Formulas from kExp on ignore their second operand.
enum class Formula {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMaximum,
  kEqual,
  kPower,
  kExp,
  kLog,
  kSqrt,
  kTanh,
  kSigmoid
};

enum class Part { kValue, kSlopeA, kSlopeB };

template <class T>
MILGRAD_FORMULA T evaluate(Formula formula, Part part, T a, T b) {
  const auto pick = [part](T value, T slope_a, T slope_b) {
    return part == Part::kValue ? value : part == Part::kSlopeA ? slope_a : slope_b;
  };
  switch (formula) {
    case Formula::kAdd: return pick(a + b, 1, 1);
    case Formula::kSubtract: return pick(a - b, 1, -1);
    case Formula::kMultiply: return pick(a * b, b, a);
    case Formula::kDivide: return pick(a / b, 1 / b, -a / b / b);
    case Formula::kMaximum: return pick(std::isnan(b) ? b : max(a, b), a > b, a <= b);
    case Formula::kEqual: return pick(a == b, 0, 0);
    case Formula::kPower:
      return pick(std::pow(a, b), b == 0 ? 0 : b * std::pow(a, b - 1), std::pow(a, b) * std::log(a));
    case Formula::kExp: return pick(std::exp(a), std::exp(a), 0);
    case Formula::kLog: return pick(std::log(a), 1 / a, 0);
    case Formula::kSqrt: return pick(std::sqrt(a), 1 / (2 * std::sqrt(a)), 0);
    case Formula::kTanh: return pick(std::tanh(a), 1 - std::tanh(a) * std::tanh(a), 0);
    default: return pick(sigmoid(a), sigmoid(a) * sigmoid(-a), 0);
  }
}

// Maps an element of the output to an element of a broadcast operand.
struct Broadcast {
  static constexpr int kRank = 4;
  int64_t extent[kRank];
  int64_t stride[kRank];

  MILGRAD_FORMULA int64_t operator()(int64_t index) const {
    int64_t offset = 0;
    for (int axis = kRank - 1; axis >= 0; --axis) {
      if (index < extent[axis]) return offset + index * stride[axis];
      offset += index % extent[axis] * stride[axis];
      index /= extent[axis];
    }
    return offset;
  }
};

template <class T>
MILGRAD_FORMULA T reduce_step(bool maximum, T so_far, T value) {
  return evaluate(maximum ? Formula::kMaximum : Formula::kAdd, Part::kValue, so_far, value);
}

}  // namespace milgrad::math
