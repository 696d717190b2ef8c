#pragma once

#include "milgrad/kernels/math/scalar.h"

namespace milgrad::math {

// Multipliers that spread bits well: MurmurHash3's two, and a prime near 2^32 over the golden ratio.
constexpr uint32_t kMurmurFirst = 0x85ebca6bU, kMurmurSecond = 0xc2b2ae35U, kGoldenPrime = 0x9e3779b1U;

// MurmurHash3's last step.
MILGRAD_FORMULA uint32_t scramble(uint32_t x) {
  x = (x ^ (x >> 16)) * kMurmurFirst;
  x = (x ^ (x >> 13)) * kMurmurSecond;
  return x ^ (x >> 16);
}

// Random bits as a pure function of a counter, so that no back end or thread count changes them.
struct RandomKey {
  uint32_t first, second;

  // Two rounds, with half of the key before each: streams with different keys are not shifts of one another.
  MILGRAD_FORMULA uint32_t bits(uint32_t counter) const {
    uint32_t x = (counter ^ first) * kGoldenPrime;
    x = ((x ^ (x >> 15)) + second) * kMurmurFirst;
    return (x ^ (x >> 13)) * kMurmurSecond;
  }
};

// The step number is read from device memory, so that a replayed graph draws afresh.
struct RandomStream {
  uint64_t seed = 0;
  const int32_t* clock = nullptr;

  MILGRAD_FORMULA RandomKey key() const {
    const uint32_t step = scramble(clock != nullptr ? *clock : 0);
    return {scramble(static_cast<uint32_t>(seed) + step), scramble(static_cast<uint32_t>(seed >> 32) ^ step)};
  }
};

template <class T>
struct DropoutMask {
  RandomKey key;
  uint32_t threshold;
  T scale;

  MILGRAD_FORMULA T operator()(uint32_t element) const { return key.bits(element) >= threshold ? scale : 0; }
};

struct Dropout {
  double rate = 0;
  RandomStream stream;

  template <class T>
  MILGRAD_FORMULA DropoutMask<T> mask() const {
    constexpr double kPatterns = 0x1p32;  // Of 32 random bits.
    return {stream.key(), static_cast<uint32_t>(rate * kPatterns), 1 / static_cast<T>(1 - rate)};
  }
};

// Where `index` goes in a random permutation of [0, count): a Feistel network on the next power of four, applied again
// until the result is in range. Each draw of a sample without replacement is thus independent work.
MILGRAD_FORMULA uint32_t permute(RandomKey key, uint32_t index, uint32_t count) {
  constexpr uint32_t kRounds = 8;
  int half = 2;
  while ((uint64_t{1} << (2 * half)) < count) ++half;
  do {
    uint32_t left = index >> half;
    uint32_t right = index & ((1U << half) - 1);
    for (uint32_t round = 0; round < kRounds; ++round) {
      const uint32_t mixed = left ^ (key.bits(right * kRounds + round) >> (32 - half));
      left = right;
      right = mixed;
    }
    index = (left << half) | right;
  } while (index >= count);
  return index;
}

}  // namespace milgrad::math
