#pragma once

#include "milgrad/kernels/backend.h"
#include "milgrad/kernels/cuda/kernels.h"
#include "milgrad/kernels/error.h"

namespace milgrad::cuda {

// One of a convolution's three passes. Backward, `x` or `filter` receives its gradient, and `y` holds y's.
struct ConvCall {
  enum Pass { kForward, kInputGrad, kFilterGrad } pass;
  op::Conv conv;
};

// The CUDA back end without NVIDIA's libraries: our kernels, and what is done around the libraries' calls. The module
// completes it with cuBLASLt and cuDNN, and the tests with an emulator.
class KernelBackend : public Backend {
 public:
  void run(const op::Any& op) override {
    std::visit([this](const auto& arguments) { run_one(arguments); }, op);
  }

  Context context{};  // Kernels that are launched with it run in order with the ops.

 protected:
  KernelBackend(std::string name, std::string software, Precision precision)
      : Backend({.name = std::move(name),
                 .software = std::move(software),
                 .precision = precision,
                 .real = DType::kF32,
                 .storage = storage_for(precision),
                 .on_host = false,
                 .image_channels = kImageChannels}) {}

  // Each returns false, having done nothing, if its library has no kernel for the op. None applies dropout.
  virtual bool library_matmul(const op::Matmul& op) = 0;
  virtual bool library_conv(const ConvCall& call) = 0;
  virtual bool library_attention(const op::SelfAttention& op) = 0;

 private:
  static DType storage_for(Precision precision) {
    if (precision == Precision::kFloat16) return DType::kF16;
    if (precision == Precision::kBfloat16) return DType::kBf16;
    if (precision != Precision::kFloat32) fail<UsageError>("a GPU computes in fp32, fp16 or bf16");
    return DType::kF32;
  }

  template <class Op>
  void run_one(const Op& op) {
    execute(op, context);
  }

  void run_one(const op::Matmul& op) {
    Epilogue rest{.in = op.c, .out = op.c, .count = op.m * op.n, .columns = op.n, .dropout = op.dropout};
    if (!multiply_thin(op, context) && !library_matmul(op)) {
      op::Matmul plain = op;
      std::swap(plain.bias, rest.bias);
      std::swap(plain.relu, rest.relu);
      require(library_matmul(plain), "cuBLASLt has no kernel for a product of {}×{} by {}×{}", op.m, op.k, op.k, op.n);
    }
    if (rest.bias || rest.relu || op.dropout.rate > 0) execute(rest, context);
  }

  void run_one(const op::Conv& op) {
    const int64_t count = op.window.out_pixels() * op.outputs;
    if (!library_conv({ConvCall::kForward, op})) {
      convolve({ConvCall::kForward, {op.window, op.outputs, op.x, op.filter, op.y}});
      execute(Epilogue{op.y, op.y, op.residual, op.bias, count, op.outputs, op.relu}, context);
    }
    if (op.overflow_flag) watch(op.y, count, op.overflow_flag.as<float>(), context);
  }

  void run_one(const op::ConvInputGrad& op) {
    const op::Conv& f = op.forward;
    convolve({ConvCall::kInputGrad, {f.window, f.outputs, op.x_gradient, f.filter, op.y_gradient}});
  }

  // cuDNN's fast kernels sum in float32 but write the type of their inputs, so the result is added afterwards.
  void run_one(const op::ConvFilterGrad& op) {
    const op::Conv& f = op.forward;
    const int64_t count = f.outputs * f.window.patch();
    const Buffer gradient{context.scratch(count), f.x.type};
    convolve({ConvCall::kFilterGrad, {f.window, f.outputs, f.x, gradient, op.y_gradient}});
    op::Copy add{gradient, op.filter_gradient, 1, count, count, count};
    add.accumulate = true;
    execute(add, context);
  }

  void run_one(const op::SelfAttention& op) {
    if (!library_attention(op)) execute(op, context);
  }

  void convolve(const ConvCall& call) {
    const math::Window& w = call.conv.window;
    require(library_conv(call), "cuDNN has no deterministic engine for a {0}×{0} convolution of {1} channels to {2}",
            w.size, w.channels, call.conv.outputs);
  }
};

}  // namespace milgrad::cuda
