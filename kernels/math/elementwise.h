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
  kMinimum,
  kEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kKeepIf,      // a where b is not 0, and 0 elsewhere, even if a is NaN there.
  kKeepUnless,  // The same where b is 0.
  kPower,
  kExp,
  kLog,
  kLog1p,
  kSoftplus,
  kSqrt,
  kTanh,
  kSigmoid
};

enum class Part { kValue, kSlopeA, kSlopeB };

template <class T>
MILGRAD_FORMULA T evaluate(Formula formula, Part part, T a, T b) {
  const auto pick = [part](T value, T slope_a, T slope_b) {
    if (part == Part::kValue) return value;
    return part == Part::kSlopeA ? slope_a : slope_b;
  };
  switch (formula) {
    case Formula::kAdd: return pick(a + b, 1, 1);
    case Formula::kSubtract: return pick(a - b, 1, -1);
    case Formula::kMultiply: return pick(a * b, b, a);
    case Formula::kDivide: return pick(a / b, 1 / b, -a / b / b);
    case Formula::kMaximum: return pick(std::isnan(b) ? b : max(a, b), a > b, a <= b);
    case Formula::kMinimum: return pick(std::isnan(b) ? b : min(a, b), a < b, a >= b);
    case Formula::kEqual: return pick(a == b, 0, 0);
    case Formula::kLess: return pick(a < b, 0, 0);
    case Formula::kLessEqual: return pick(a <= b, 0, 0);
    case Formula::kGreater: return pick(a > b, 0, 0);
    case Formula::kGreaterEqual: return pick(a >= b, 0, 0);
    case Formula::kKeepIf: return pick(b != 0 ? a : 0, b != 0, 0);
    case Formula::kKeepUnless: return pick(b == 0 ? a : 0, b == 0, 0);
    case Formula::kPower:
      return pick(std::pow(a, b), b == 0 ? 0 : b * std::pow(a, b - 1), std::pow(a, b) * std::log(a));
    case Formula::kExp: return pick(std::exp(a), std::exp(a), 0);
    case Formula::kLog: return pick(std::log(a), 1 / a, 0);
    case Formula::kLog1p: return pick(std::log1p(a), 1 / (1 + a), 0);
    // log(1 + exp(a)), in a form that can't overflow.
    case Formula::kSoftplus: return pick(max(a, T{0}) + std::log1p(std::exp(-std::abs(a))), sigmoid(a), 0);
    case Formula::kSqrt: return pick(std::sqrt(a), 1 / (2 * std::sqrt(a)), 0);
    case Formula::kTanh: return pick(std::tanh(a), 1 - std::tanh(a) * std::tanh(a), 0);
    default: return pick(sigmoid(a), sigmoid(a) * sigmoid(-a), 0);
  }
}

// The chain rule. A gradient of zero stays zero under an infinite or NaN slope, so that the side which where() did not
// choose, such as log(0), can't spoil its input's gradient.
template <class T>
MILGRAD_FORMULA T chain(T slope, T gradient) {
  return (gradient == 0 ? 0 : slope) * gradient;
}

// Maps an element of the output to an element of an operand that is broadcast, or whose axes are permuted.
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

enum class Reduction { kSum, kMax };

template <class T>
MILGRAD_FORMULA T reduce_start(Reduction reduction) {
  return reduction == Reduction::kMax ? -INFINITY : 0;
}

template <class T>
MILGRAD_FORMULA T reduce_step(Reduction reduction, T so_far, T value) {
  return evaluate(reduction == Reduction::kMax ? Formula::kMaximum : Formula::kAdd, Part::kValue, so_far, value);
}

// Which end of its axis a running sum starts from.
enum class Direction { kForward, kReverse };

}  // namespace milgrad::math
