#pragma once

#include "milgrad/kernels/math/scalar.h"

namespace milgrad::math {

MILGRAD_FORMULA uint32_t scramble(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

// Random bits as a pure function of a counter, so that no back end or thread count changes them.
struct RandomKey {
  uint32_t first, second;

  // Two rounds, with half of the key before each: streams with different keys are not shifts of one another.
  MILGRAD_FORMULA uint32_t bits(uint32_t counter) const {
    uint32_t x = (counter ^ first) * 0x9e3779b1U;
    x = ((x ^ (x >> 15)) + second) * 0x85ebca6bU;
    return (x ^ (x >> 13)) * 0xc2b2ae35U;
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
    return {stream.key(), static_cast<uint32_t>(rate * 4294967296.0), 1 / static_cast<T>(1 - rate)};
  }
};

// Where `index` goes in a random permutation of [0, count): a Feistel network on the next power of four, applied again
// until the result is in range. Each draw of a sample without replacement is thus independent work.
MILGRAD_FORMULA uint32_t permute(RandomKey key, uint32_t index, uint32_t count) {
  int half = 2;
  while ((uint64_t{1} << (2 * half)) < count) ++half;
  do {
    uint32_t left = index >> half;
    uint32_t right = index & ((1U << half) - 1);
    for (uint32_t round = 0; round < 8; ++round) {
      const uint32_t mixed = left ^ (key.bits(right * 8 + round) >> (32 - half));
      left = right;
      right = mixed;
    }
    index = (left << half) | right;
  } while (index >= count);
  return index;
}

}  // namespace milgrad::math
