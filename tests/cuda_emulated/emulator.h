#pragma once

// Runs CUDA kernels on the CPU: a fiber for each thread of a block, which yields at barriers and shuffles. Include it
// before any kernel.
#include <cuda_runtime_api.h>

#include <bit>
#include <functional>
#include <utility>

#include "milgrad/kernels/cuda/kernels.h"

#undef __global__
#undef __device__
#undef __launch_bounds__
#define __global__
#define __device__
#define __launch_bounds__(...)

namespace milgrad::cuda {
namespace emulator {

// A missing barrier shows under only one of the two orders, in which blocks and warps take their turns.
inline bool reversed = false;
inline void* shared = nullptr;

void run(dim3 grid, int threads, size_t shared_bytes, const std::function<void()>& thread);
bool block_barrier(bool vote);
uint32_t exchange(uint32_t value, int lane);

}  // namespace emulator

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;

inline void __syncthreads() { emulator::block_barrier(false); }
inline int __syncthreads_or(bool vote) { return emulator::block_barrier(vote) ? 1 : 0; }
inline void __threadfence() {}
template <class T>
void __stwb(T* address, T value) {
  *address = value;
}
template <class T>
T atomicAdd(T* address, T value) {
  return std::exchange(*address, *address + value);
}
template <class T>
T __shfl_sync(unsigned /*lanes*/, T value, int lane) {
  return std::bit_cast<T>(emulator::exchange(std::bit_cast<uint32_t>(value), lane));
}
template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int mask) {
  return __shfl_sync(lanes, value, (threadIdx.x % 32) ^ mask);
}

template <class T>
T* shared_memory() {
  return static_cast<T*>(emulator::shared);
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 grid, int threads, size_t shared_bytes, const Context& /*context*/,
            const Arguments&... arguments) {
  emulator::run(grid, threads, shared_bytes, [&] { kernel(arguments...); });
}

}  // namespace milgrad::cuda
