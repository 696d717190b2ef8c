#pragma once

// How kernels move their data: in accesses of up to 16 bytes, with several under way at once.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <bit>
#include <cstring>
#include <initializer_list>
#include <tuple>

#include "milgrad/kernels/cuda/launch.cuh"

namespace milgrad::cuda {

// Calls use(i, fetch(i)) for i from `first` to `end`, with kAhead fetches under way at once. In a plain loop, any
// branch or store makes each load wait for the one before.
template <int kAhead, class Fetch, class Use>
__device__ void each_fetched(int64_t first, int64_t end, int step, const Fetch& fetch, const Use& use) {
  for (; first < end; first += kAhead * step) {
    const int left = math::min<int64_t>(end - first, kAhead * step);
    decltype(fetch(first)) held[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) held[i] = fetch(first + (i * step < left ? i * step : 0));
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      if (i * step < left) use(first + i * step, held[i]);
    }
  }
}

constexpr int kAccessBytes = 16;  // The most that one load or store moves.
constexpr int kFullPack = 8;      // Values. In 16 bits, they are one access.

// The bits of N neighbouring values, which move in one access, or two if they are eight floats.
template <class T, int N>
struct Stored {
  static constexpr int kBytes = sizeof(T) * N, kWords = (kBytes + kAccessBytes - 1) / kAccessBytes;
  using Word = std::tuple_element_t<std::countr_zero<unsigned>(kBytes / kWords),
                                    std::tuple<uint8_t, uint16_t, uint32_t, uint2, uint4>>;
  Word words[kWords];

  __device__ static Stored load(const T* from) {
    Stored stored;
    for (int i = 0; i < kWords; ++i) stored.words[i] = reinterpret_cast<const Word*>(from)[i];
    return stored;
  }
  // To global memory. This is the default kind of store, but nvcc may split a plain assignment into single values.
  __device__ void store(T* to) const {
    for (int i = 0; i < kWords; ++i) __stwb(reinterpret_cast<Word*>(to) + i, words[i]);
  }
};

// N neighbouring values as floats.
template <int N>
struct Pack {
  float at[N];

  template <class T>
  __device__ static Pack of(const Stored<T, N>& stored) {
    T values[N];
    memcpy(static_cast<void*>(values), &stored, sizeof values);
    Pack pack;
    for (int i = 0; i < N; ++i) pack.at[i] = static_cast<float>(values[i]);
    return pack;
  }
  template <class T>
  __device__ static Pack load(const T* from) {
    return of(Stored<T, N>::load(from));
  }
  template <class T>
  __device__ Stored<T, N> as() const {
    T values[N];
    for (int i = 0; i < N; ++i) values[i] = static_cast<T>(at[i]);
    Stored<T, N> stored;
    memcpy(&stored, values, sizeof values);
    return stored;
  }
  template <class T>
  __device__ void store(T* to) const {
    as<T>().store(to);
  }
  __device__ float dot(const Pack& other) const {
    float sum = 0;
    for (int i = 0; i < N; ++i) sum += at[i] * other.at[i];
    return sum;
  }
  __device__ void add_scaled(float factor, const Pack& other) {
    for (int i = 0; i < N; ++i) at[i] += factor * other.at[i];
  }
  __device__ float& operator[](int i) { return at[i]; }
  __device__ float operator[](int i) const { return at[i]; }
};

template <class T>
__device__ T* typed(const Buffer& buffer) {
  return static_cast<T*>(buffer.data);
}

// Calls body.operator()<T>() with the C++ type of a real or storage buffer.
template <class Body>
void with_type(DType type, const Body& body) {
  if (type == DType::kF16) return body.template operator()<__half>();
  if (type == DType::kBf16) return body.template operator()<__nv_bfloat16>();
  body.template operator()<float>();
}

// Calls body.operator()<T, N>(): packs of eight if every length and buffer allows them, and otherwise of one.
template <class Body>
void with_packs(DType type, std::initializer_list<int64_t> lengths, std::initializer_list<Buffer> buffers,
                const Body& body) {
  const bool packed =
      std::ranges::all_of(lengths, [](int64_t length) { return length % kFullPack == 0; }) &&
      std::ranges::all_of(buffers, [](Buffer b) { return reinterpret_cast<uintptr_t>(b.data) % kAccessBytes == 0; });
  with_type(type, [&]<class T>() {
    if (packed) {
      body.template operator()<T, kFullPack>();
    } else {
      body.template operator()<T, 1>();
    }
  });
}

}  // namespace milgrad::cuda
