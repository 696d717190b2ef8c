#pragma once

// What kernels know of CUDA beyond the language. The emulator in tests/ gives its own version of this file's first
// part, and so runs the same kernels on a CPU.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <initializer_list>
#include <tuple>

#include "milgrad/kernels/cuda/kernels.h"

namespace milgrad::cuda {

#ifdef __CUDACC__
void check_launch(cudaError_t status);

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 grid, int threads, size_t shared_bytes, const Context& context,
            const Arguments&... arguments) {
  kernel<<<grid, threads, shared_bytes, context.stream>>>(arguments...);
  check_launch(cudaGetLastError());
}

template <class T>
__device__ T* shared_memory() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
}
#endif

constexpr int kWarp = 32;
constexpr int kThreads = 256;
constexpr unsigned kAllLanes = 0xffffffff;

// Enough blocks for `threads` threads, up to `waves` for each multiprocessor. Kernels loop over the rest. Where `waves`
// is small, the kernel's registers must leave room for as many, or the last blocks run alone.
inline int blocks_for(int64_t threads, const Context& context, int waves = 16) {
  return std::clamp<int64_t>(math::ceil_div(threads, kThreads), 1, context.processors * waves);
}
__device__ inline int64_t grid_thread() { return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline int64_t grid_threads() { return static_cast<int64_t>(gridDim.x) * blockDim.x; }

struct Warp {
  static constexpr int kSize = kWarp;
  __device__ int rank() const { return threadIdx.x % kWarp; }
  __device__ float sum(float value) const {
    for (int step = kWarp / 2; step > 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
    return value;
  }
  __device__ float max(float value) const {
    for (int step = kWarp / 2; step > 0; step /= 2) value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, step));
    return value;
  }
};

// The same for a whole block, through kWarp floats of shared memory.
struct Block {
  static constexpr int kSize = kThreads;
  __device__ int rank() const { return threadIdx.x; }
  __device__ float sum(float value) const { return Warp().sum(across_warps(Warp().sum(value), 0)); }
  __device__ float max(float value) const { return Warp().max(across_warps(Warp().max(value), -INFINITY)); }

 private:
  // Gives lane i the value of warp i.
  __device__ static float across_warps(float value, float otherwise) {
    float* shared = shared_memory<float>();
    __syncthreads();
    if (threadIdx.x % kWarp == 0) shared[threadIdx.x / kWarp] = value;
    __syncthreads();
    return threadIdx.x % kWarp < kThreads / kWarp ? shared[threadIdx.x % kWarp] : otherwise;
  }
};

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

// The bits of N neighbouring values, which move in one access, or two if they are eight floats.
template <class T, int N>
struct Stored {
  static constexpr int kBytes = sizeof(T) * N, kWords = (kBytes + 15) / 16;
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
  __device__ float& operator[](int i) { return at[i]; }
  __device__ float operator[](int i) const { return at[i]; }
};

template <class T>
__device__ T* typed(const Buffer& buffer) {
  return static_cast<T*>(buffer.data);
}

// Calls body.operator()<T>() with the C++ type of a wide buffer.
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
      std::ranges::all_of(lengths, [](int64_t length) { return length % 8 == 0; }) &&
      std::ranges::all_of(buffers, [](Buffer b) { return reinterpret_cast<uintptr_t>(b.data) % 16 == 0; });
  with_type(type, [&]<class T>() { packed ? body.template operator()<T, 8>() : body.template operator()<T, 1>(); });
}

// Calls body.operator()<K>(first) for each group of K attention branches, whose sums a thread keeps in registers.
template <class Body>
void with_branch_groups(int64_t branches, const Body& body) {
  int first = 0;
  for (; first + 2 <= branches; first += 2) body.template operator()<2>(first);
  if (first < branches) body.template operator()<1>(first);
}

}  // namespace milgrad::cuda
