#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "milgrad/kernels/ops.h"

// The launchers of our own CUDA kernels. They only queue work on the stream.
namespace milgrad::cuda {

constexpr int kImageChannels = 8;  // Padding RGB to these spares cuDNN a padded copy of its own.

struct Context {
  cudaStream_t stream;
  int processors;
  std::function<float*(int64_t count)> scratch;  // Device memory that is good until the next op.
  int* arrivals;                                 // One counter, which is zero between kernels.
};

// out = dropout(relu(in + residual + bias)), for what a library could not fuse.
struct Epilogue {
  Buffer in, out, residual, bias;
  int64_t count, columns;
  bool relu;
  math::Dropout dropout;
};

void execute(const Epilogue& op, const Context& context);
// Sets `overflow_flag` to NaN if any of the values is not finite.
void watch(Buffer values, int64_t count, float* overflow_flag, const Context& context);
void execute(const op::Fill& op, const Context& context);
void execute(const op::Copy& op, const Context& context);
void execute(const op::Elementwise& op, const Context& context);
void execute(const op::Rearrange& op, const Context& context);
void execute(const op::Reduce& op, const Context& context);
void execute(const op::Cumsum& op, const Context& context);
void execute(const op::Drop& op, const Context& context);
void execute(const op::EpilogueGrad& op, const Context& context);
void execute(const op::RowDots& op, const Context& context);
void execute(const op::RowDotsGrad& op, const Context& context);
void execute(const op::Clip& op, const Context& context);
void execute(const op::Update& op, const Context& context);
// Takes a float32 product that is too thin for a library's tiles, and says whether it did.
bool multiply_thin(const op::Matmul& op, const Context& context);

void execute(const op::Gather& op, const Context& context);
void execute(const op::TopK& op, const Context& context);
void execute(const op::Sample& op, const Context& context);

void execute(const op::GatedAttention& op, const Context& context);
void execute(const op::GatedAttentionGrad& op, const Context& context);
void execute(const op::AttentionPool& op, const Context& context);
void execute(const op::AttentionPoolGrad& op, const Context& context);
void execute(const op::RowLoss& op, const Context& context);
void execute(const op::CoxLoss& op, const Context& context);
void execute(const op::UnitRows& op, const Context& context);

void execute(const op::Pixels& op, const Context& context);
void execute(const op::MaxPool& op, const Context& context);
void execute(const op::MaxPoolGrad& op, const Context& context);
void execute(const op::MeanPool& op, const Context& context);
void execute(const op::BatchNorm& op, const Context& context);
void execute(const op::BatchNormGrad& op, const Context& context);

void execute(const op::LayerNorm& op, const Context& context);
void execute(const op::LayerNormGrad& op, const Context& context);
void execute(const op::Activate& op, const Context& context);
void execute(const op::ActivateGrad& op, const Context& context);
void execute(const op::SelfAttention& op, const Context& context);
void execute(const op::SelfAttentionGrad& op, const Context& context);

}  // namespace milgrad::cuda
