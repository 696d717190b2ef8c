#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

// Every formula under math/ is compiled three ways: in float64 for the reference, into the CPU's vector loops, and into
// CUDA kernels.
#ifdef __CUDACC__
#define MILGRAD_FORMULA __host__ __device__ __forceinline__
#else
#define MILGRAD_FORMULA inline __attribute__((always_inline))
#endif

namespace milgrad::math {

MILGRAD_FORMULA constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
MILGRAD_FORMULA constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// Both return `a` if it is NaN, so that a failed computation stays visible.
template <class T>
MILGRAD_FORMULA T max(T a, T b) {
  return a < b ? b : a;
}
template <class T>
MILGRAD_FORMULA T min(T a, T b) {
  return a > b ? b : a;
}

MILGRAD_FORMULA double exp(double x) { return std::exp(x); }

// Good to 2 units in the last place on the CPU, and with no call or branch, so that loops over it vectorise. It
// saturates at e^±87 instead of overflowing.
MILGRAD_FORMULA float exp(float x) {
  constexpr float kLimit = 87;
#ifdef __CUDA_ARCH__
  return __expf(min(x, kLimit));
#else
  // exp(x) = 2^n · exp(r), with n the integer nearest x / ln 2, and exp(r) by its Taylor series.
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  constexpr float kLn2Above = 0.693359375F, kLn2Excess = 2.12194440e-4F;  // n times the first is exact.
  constexpr int kExponentBias = 127, kFractionBits = 23;
  x = min(max(x, -kLimit), kLimit);
  const float shifted = x * std::numbers::log2e_v<float> + kRounder;
  const float n = shifted - kRounder;
  const float r = x - n * kLn2Above + n * kLn2Excess;
  const float high = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * high)));
  return series * std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + kExponentBias) << kFractionBits);
#endif
}

template <class T>
MILGRAD_FORMULA T reciprocal(T x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, x);
#else
  return 1 / x;
#endif
}

// sin(π·x). A GPU's plain sine has a path for huge angles that needs a stack.
template <class T>
MILGRAD_FORMULA T sin_pi(T x) {
#ifdef __CUDA_ARCH__
  return sinpif(x);
#else
  return std::sin(std::numbers::pi_v<T> * x);
#endif
}

template <class T>
MILGRAD_FORMULA T sigmoid(T x) {
  return reciprocal(1 + exp(-x));
}

}  // namespace milgrad::math
