#pragma once

#include <cuda_runtime_api.h>

#include "milgrad/kernels/error.h"

namespace milgrad::cuda {

inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  fail("CUDA failed to {}: {}", doing, cudaGetErrorString(status));
}

}  // namespace milgrad::cuda
