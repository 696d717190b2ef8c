#pragma once

#include "milgrad/kernels/math/scalar.h"

namespace milgrad::math {

// tanh(a)·σ(b) and its two slopes.
template <class T>
struct Gate {
  T value, slope_a, slope_b;
};

template <class T>
MILGRAD_FORMULA Gate<T> gate(T a, T b) {
  // One division serves both functions. Past this exponent both are flat to rounding, and the product below is finite.
  constexpr T kFlat = 40;
  const T tanh_denominator = 1 + exp(min(-2 * a, kFlat));
  const T sigmoid_denominator = 1 + exp(min(-b, kFlat));
  const T shared = reciprocal(tanh_denominator * sigmoid_denominator);
  const T t = 2 * sigmoid_denominator * shared - 1;
  const T s = tanh_denominator * shared;
  return {t * s, (1 - t * t) * s, t * s * (1 - s)};
}

// Where each bag lies among rows that are packed bag after bag.
struct BagRows {
  int64_t count, total_rows, longest;
  const int32_t* starts = nullptr;  // On the device, with `total_rows` last. Bags of one size need none.

  MILGRAD_FORMULA int64_t first(int64_t bag) const { return starts != nullptr ? starts[bag] : bag * longest; }
  MILGRAD_FORMULA int64_t size(int64_t bag) const { return first(bag + 1) - first(bag); }
};

// How scores become weights: exp(s) / Σ exp(s), or s / Σ s.
enum class Pooling { kSoftmax, kLinear };

// What a bag's weights are divided by. Parts of a bag can be summed apart and then merged.
template <class T>
struct PoolSums {
  T shift;      // Softmax: the highest score, which is subtracted before exp.
  T total;      // Σ term
  T magnitude;  // Σ |term|

  // Signed scores can cancel, so the divisor keeps at least this share of their magnitude.
  static constexpr T kFloor = 1e-3;

  MILGRAD_FORMULA T term(Pooling pooling, T score) const {
    return pooling == Pooling::kSoftmax ? exp(score - shift) : score;
  }
  // The factor that brings sums taken under `part_shift` to this shift.
  MILGRAD_FORMULA T rescale(Pooling pooling, T part_shift) const {
    return pooling == Pooling::kSoftmax ? exp(part_shift - shift) : 1;
  }
  MILGRAD_FORMULA void add(T value) {
    total += value;
    magnitude += std::abs(value);
  }
  MILGRAD_FORMULA bool floored() const { return std::abs(total) < kFloor * magnitude; }
  MILGRAD_FORMULA T divisor() const {
    if (magnitude == 0) return 1;
    return floored() ? std::copysign(kFloor * magnitude, total) : total;
  }
  MILGRAD_FORMULA T weight(Pooling pooling, T score) const { return term(pooling, score) / divisor(); }

  // `own` and `pooled` are the dot products of the output's gradient with this row's values and with the output.
  MILGRAD_FORMULA T score_gradient(Pooling pooling, T score, T own, T pooled) const {
    if (pooling == Pooling::kSoftmax) return weight(pooling, score) * (own - pooled);
    const T divisor_slope = floored() ? std::copysign(kFloor, total * score) : 1;
    return (own - pooled * divisor_slope) / divisor();
  }
};

// An integer that orders rows by score, and rows of equal score by falling index.
MILGRAD_FORMULA uint64_t rank_key(float score, uint32_t row) {
#ifdef __CUDA_ARCH__
  const uint32_t bits = __float_as_uint(score + 0.0F);
#else
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);  // The sum turns -0 into 0.
#endif
  constexpr uint32_t kSign = 0x80000000U;
  const uint32_t ordered = (bits & kSign) != 0 ? ~bits : bits | kSign;  // The bits of negative floats count downwards.
  return static_cast<uint64_t>(ordered) << 32 | ~row;
}

}  // namespace milgrad::math
