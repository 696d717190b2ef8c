#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <list>
#include <optional>
#include <utility>

#include "milgrad/kernels/cuda/kernel_backend.h"

namespace milgrad::cuda {

// The CUDA back end with its kernels emulated, and the CPU's products in place of NVIDIA's libraries. Like them, it
// refuses to fuse an epilogue at odd sizes. New memory is NaN. A recording replays the very same arguments, as a graph
// does.
class EmulatedBackend : public KernelBackend {
 public:
  explicit EmulatedBackend(Precision precision) : KernelBackend("emulated GPU", "emulator", precision) {
    const auto scratch = [this](int64_t count) {
      scratch_ = EmulatedBackend::allocate(count * sizeof(float));
      return static_cast<float*>(scratch_.get());
    };
    context = {nullptr, 2, scratch, &arrivals_};
  }

  void run(const op::Any& op) override {
    if (recording_) {
      recording_->push_back(op);
    } else {
      KernelBackend::run(op);
    }
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    std::shared_ptr<void> memory(operator new (bytes, std::align_val_t{256}),
                                 [](void* data) { operator delete (data, std::align_val_t{256}); });
    std::memset(memory.get(), 0xff, bytes);
    return memory;
  }

  void upload(void* device, const void* host, size_t bytes) override { download(device, host, bytes); }
  void download(void* host, const void* device, size_t bytes) override {
    require(!recording_, "a recorded step waited for the device");
    std::memcpy(host, device, bytes);
  }

  std::function<void()> record(const std::function<void()>& work) override {
    recording_.emplace();
    work();
    return [this, ops = *std::exchange(recording_, std::nullopt)] {
      for (const op::Any& op : ops) KernelBackend::run(op);
    };
  }

 private:
  template <class Visit>
  static void with_values(Buffer buffer, const Visit& visit) {
    if (buffer.type == DType::kF16) {
      visit(buffer.as<__half>());
    } else if (buffer.type == DType::kBf16) {
      visit(buffer.as<__nv_bfloat16>());
    } else {
      visit(buffer.as<float>());
    }
  }

  Buffer to_floats(Buffer buffer, int64_t count) {
    if (!buffer) return {};
    with_values(buffer, [&](const auto* values) { float_copies_.emplace_back(values, values + count); });
    return {float_copies_.back().data()};
  }

  bool finish(const op::Any& op, Buffer in_floats, Buffer out, int64_t count) {
    cpu_->run(op);
    with_values(out, [&](auto* values) { std::copy_n(in_floats.as<float>(), count, values); });
    float_copies_.clear();
    return true;
  }

  bool library_matmul(const op::Matmul& op) override {
    if ((op.bias || op.relu) && op.n % 2 == 1) return false;
    const op::Matmul in_floats{to_floats(op.a, op.m * op.k),
                               to_floats(op.b, op.k * op.n),
                               to_floats(op.c, op.m * op.n),
                               op.m,
                               op.n,
                               op.k,
                               op.transpose_a,
                               op.transpose_b,
                               op.accumulate,
                               to_floats(op.bias, op.n),
                               op.relu};
    return finish(in_floats, in_floats.c, op.c, op.m * op.n);
  }

  bool library_conv(const ConvCall& call) override {
    const op::Conv& c = call.conv;
    if ((c.bias || c.relu || c.residual) && c.outputs % 2 == 1) return false;
    const int64_t xs = c.window.in_pixels() * c.window.channels, filters = c.outputs * c.window.patch(),
                  ys = c.window.out_pixels() * c.outputs;
    const op::Conv in_floats{c.window,
                             c.outputs,
                             to_floats(c.x, xs),
                             to_floats(c.filter, filters),
                             to_floats(c.y, ys),
                             to_floats(c.bias, c.outputs),
                             to_floats(c.residual, ys),
                             c.relu};
    if (call.pass == ConvCall::kForward) {
      finish(in_floats, in_floats.y, c.y, ys);
      if (c.relu && c.y.type == DType::kF16)  // The worst that cuDNN's ReLU may do.
        std::replace_if(
            c.y.as<__half>(), c.y.as<__half>() + ys, [](float value) { return std::isnan(value); }, __half(0.0F));
      return true;
    }
    if (call.pass == ConvCall::kInputGrad)
      return finish(op::ConvInputGrad{in_floats, in_floats.y, in_floats.x}, in_floats.x, c.x, xs);
    cpu_->run(op::Fill{in_floats.filter, filters, 0});
    return finish(op::ConvFilterGrad{in_floats, in_floats.y, in_floats.filter}, in_floats.filter, c.filter, filters);
  }

  bool library_attention(const op::SelfAttention& /*op*/) override { return false; }

  std::shared_ptr<Backend> cpu_ = make_cpu_backend(Precision::kFloat32);
  std::list<std::vector<float>> float_copies_;
  std::shared_ptr<void> scratch_;
  std::optional<std::vector<op::Any>> recording_;
  int arrivals_ = 0;
};

}  // namespace milgrad::cuda
