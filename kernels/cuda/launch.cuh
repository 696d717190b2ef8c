#pragma once

// What kernels know of CUDA beyond the language. The emulator in tests/ gives its own version of this file's first
// part, and so runs the same kernels on a CPU.
#include <algorithm>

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

constexpr int kUsualWaves = 16;

// Enough blocks for `threads` threads, up to `waves` for each multiprocessor. Kernels loop over the rest. Where `waves`
// is small, the kernel's registers must leave room for as many, or the last blocks run alone.
inline int blocks_for(int64_t threads, const Context& context, int waves = kUsualWaves) {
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
  // The sum over this lane and those before it.
  template <class T>
  __device__ T running_sum(T value) const {
    for (int step = 1; step < kWarp; step *= 2) {
      const T earlier = __shfl_sync(kAllLanes, value, (rank() - step) & (kWarp - 1));
      if (rank() >= step) value += earlier;
    }
    return value;
  }
};

// The same for a whole block, through kWarp floats of shared memory.
struct Block {
  static constexpr int kSize = kThreads;
  static constexpr size_t kSharedBytes = kWarp * sizeof(float);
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

// Calls body.operator()<K>(first) for each group of K attention branches, whose sums a thread keeps in registers.
template <class Body>
void with_branch_groups(int64_t branches, const Body& body) {
  int first = 0;
  for (; first + 2 <= branches; first += 2) body.template operator()<2>(first);
  if (first < branches) body.template operator()<1>(first);
}

}  // namespace milgrad::cuda
