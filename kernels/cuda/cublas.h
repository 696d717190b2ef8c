#pragma once

#include <cublasLt.h>

#include <array>
#include <map>

#include "milgrad/kernels/ops.h"

namespace milgrad::cuda {

// Matrix products through cuBLASLt, with float32 sums and never TF32.
class Cublas {
 public:
  static constexpr size_t kWorkspaceBytes = 32 << 20;  // What NVIDIA advises for Hopper.

  Cublas();
  // False if there is no algorithm for these types, sizes and epilogue.
  bool multiply(const op::Matmul& op, void* workspace, cudaStream_t stream);

 private:
  struct Plan {
    std::shared_ptr<cublasLtMatmulDescOpaque_t> operation;
    std::shared_ptr<cublasLtMatrixLayoutOpaque_t> first, second, result;
    cublasLtMatmulHeuristicResult_t choice{};
    int found = 0;
  };

  Plan plan(const op::Matmul& op, uint32_t alignment) const;

  std::shared_ptr<cublasLtContext> handle_;
  std::map<std::array<int64_t, 10>, Plan> plans_;
};

}  // namespace milgrad::cuda
