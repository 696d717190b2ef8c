#pragma once

#include "milgrad/engine/fused_ops.h"
#include "milgrad/engine/parameters.h"

// Layers name their parameters as PyTorch does.
namespace milgrad {

struct Linear {
  Tensor weight, bias;

  // Xavier-normal weights and zero biases. `stacked` layers of equal size may share one matrix.
  static Linear xavier(Parameters& parameters, const std::string& name, int64_t inputs, int64_t outputs,
                       int64_t stacked = 1);
  // Everything uniform in ±1/√inputs.
  static Linear uniform(Parameters& parameters, const std::string& name, int64_t inputs, int64_t outputs,
                        bool has_bias = true);

  Tensor operator()(const Tensor& x, Activation activation = Activation::kNone,
                    const math::Dropout& dropout = {}) const {
    return linear(x, weight, bias, activation, dropout);
  }
};

// Whose statistics batch norm uses.
enum class Statistics { kRunning, kBatch };

// A convolution with a bias, or with batch norm after it.
class Conv {
 public:
  struct Size {
    int64_t inputs, outputs, kernel, stride = 1;
  };

  Conv(Parameters& parameters, const std::string& name, const Size& size, const std::string& norm_name = {});

  Tensor operator()(const Tensor& x, Activation activation, Statistics statistics = Statistics::kRunning,
                    Tensor residual = {}) const;

  // For inference alone: folds the norm into the filter for good, and lets go of the parameters. In float16, it sets
  // `overflow_flag` to NaN at once if they overflow, and later whenever an output that is scanned does.
  enum class Scan { kOutput, kNone };
  void freeze(const Tensor& overflow_flag = {}, Scan scan = Scan::kOutput);

 private:
  // The filter and bias that do the work of the convolution and of the norm at its running statistics.
  std::pair<Tensor, Tensor> folded() const;
  Tensor padded(const Tensor& filter) const { return reads_images_ ? pad_image_filter(filter) : filter; }

  Tensor filter_, bias_, overflow_flag_;
  std::optional<NormParameters> norm_;
  int64_t stride_;
  bool reads_images_;
};

}  // namespace milgrad
