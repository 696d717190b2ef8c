// cuBLAS is column-major, where a row-major matrix reads as its transpose. It is therefore asked for cᵀ = bᵀ·aᵀ: our
// `b` is its first operand, and our bias, one value a column, is its bias of one value a row.
#include "milgrad/kernels/cuda/cublas.h"

#include "milgrad/kernels/error.h"

namespace milgrad::cuda {
namespace {

void check_blas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt failed: {}", cublasLtGetStatusString(status));
}

cudaDataType blas_type(DType type) {
  if (type == DType::kF16) return CUDA_R_16F;
  return type == DType::kBf16 ? CUDA_R_16BF : CUDA_R_32F;
}

cublasLtEpilogue_t blas_epilogue(const op::Matmul& op) {
  if (op.bias) return op.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  return op.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
}

std::shared_ptr<cublasLtMatrixLayoutOpaque_t> layout(DType type, int64_t rows, int64_t columns) {
  cublasLtMatrixLayout_t made = nullptr;
  check_blas(cublasLtMatrixLayoutCreate(&made, blas_type(type), rows, columns, rows));
  return {made, cublasLtMatrixLayoutDestroy};
}

template <class Value>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, Value value) {
  check_blas(cublasLtMatmulDescSetAttribute(operation, attribute, static_cast<const void*>(&value), sizeof(Value)));
}

template <class Value>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute, Value value) {
  check_blas(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(Value)));
}

}  // namespace

Cublas::Cublas() {
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle));
  handle_ = {handle, cublasLtDestroy};
}

Cublas::Plan Cublas::plan(const op::Matmul& op, uint32_t alignment) const {
  cublasLtMatmulDesc_t operation = nullptr;
  check_blas(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  Plan plan{{operation, cublasLtMatmulDescDestroy},
            op.transpose_b ? layout(op.b.type, op.k, op.n) : layout(op.b.type, op.n, op.k),
            op.transpose_a ? layout(op.a.type, op.m, op.k) : layout(op.a.type, op.k, op.m),
            layout(op.c.type, op.n, op.m)};
  set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA, op.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB, op.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, blas_epilogue(op));
  if (op.bias) set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias.data);

  cublasLtMatmulPreference_t preference = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&preference));
  const std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> owner(preference, cublasLtMatmulPreferenceDestroy);
  set<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  // A split depth must be summed in float32, not in the output's type.
  set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  for (const auto attribute :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    set(preference, attribute, alignment);
  }
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation, plan.first.get(), plan.second.get(), plan.result.get(),
                                     plan.result.get(), preference, 1, &plan.choice, &plan.found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check_blas(status);
  return plan;
}

bool Cublas::multiply(const op::Matmul& op, void* workspace, cudaStream_t stream) {
  constexpr uintptr_t kBiasAlignment = 16;  // No preference can tell the heuristic of a bias with less.
  constexpr uintptr_t kBestAlignment = 256;
  if (reinterpret_cast<uintptr_t>(op.bias.data) % kBiasAlignment != 0) return false;
  uintptr_t address_bits = kBestAlignment;
  for (const Buffer& buffer : {op.a, op.b, op.c, op.bias}) address_bits |= reinterpret_cast<uintptr_t>(buffer.data);
  const uint32_t alignment = 1U << std::countr_zero(address_bits);
  const std::array<int64_t, 10> key{op.m,
                                    op.n,
                                    op.k,
                                    op.transpose_a,
                                    op.transpose_b,
                                    op.relu,
                                    static_cast<bool>(op.bias),
                                    static_cast<int>(op.a.type),
                                    static_cast<int>(op.c.type),
                                    alignment};
  auto known = plans_.find(key);
  if (known == plans_.end()) known = plans_.emplace(key, plan(op, alignment)).first;
  const Plan& chosen = known->second;
  if (chosen.found == 0) return false;
  if (op.bias) set(chosen.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias.data);
  const float one = 1, beta = op.accumulate ? 1 : 0;
  check_blas(cublasLtMatmul(handle_.get(), chosen.operation.get(), &one, op.b.data, chosen.first.get(), op.a.data,
                            chosen.second.get(), &beta, op.c.data, chosen.result.get(), op.c.data, chosen.result.get(),
                            &chosen.choice.algo, workspace, kWorkspaceBytes, stream));
  return true;
}

}  // namespace milgrad::cuda
