#include "milgrad/engine/layers.h"

#include <algorithm>

namespace milgrad {

Linear Linear::xavier(Parameters& parameters, const std::string& name, int64_t inputs, int64_t outputs,
                      int64_t stacked) {
  const Init init = Init::gaussian(std::sqrt(2.0 / static_cast<double>(inputs + outputs)));
  return {parameters.add(name + ".weight", {stacked * outputs, inputs}, init),
          parameters.add(name + ".bias", {stacked * outputs}, Init::constant(0))};
}

Linear Linear::uniform(Parameters& parameters, const std::string& name, int64_t inputs, int64_t outputs,
                       bool has_bias) {
  const Init init = Init::uniform(1 / std::sqrt(inputs));
  return {parameters.add(name + ".weight", {outputs, inputs}, init),
          has_bias ? parameters.add(name + ".bias", {outputs}, init) : Tensor()};
}

Conv::Conv(Parameters& parameters, const std::string& name, const Size& size, const std::string& norm_name)
    : stride_(size.stride), reads_images_(size.inputs == 3) {
  const double fan_in = size.kernel * size.kernel * size.inputs;
  // Uniform in ±√(3 · variance). Without a norm after it, the variance is He's 2 / fan_in.
  const double gain = norm_name.empty() ? 2 : 1;
  filter_ = parameters.add(name + ".weight", {size.outputs, size.kernel, size.kernel, size.inputs},
                           Init::uniform(std::sqrt(3 * gain / fan_in)));
  if (norm_name.empty()) {
    bias_ = parameters.add(name + ".bias", {size.outputs}, Init::constant(0));
    return;
  }
  norm_ = {parameters.add(norm_name + ".weight", {size.outputs}, Init::constant(1)),
           parameters.add(norm_name + ".bias", {size.outputs}, Init::constant(0)),
           parameters.add_statistic(norm_name + ".running_mean", {size.outputs}, Init::constant(0)),
           parameters.add_statistic(norm_name + ".running_var", {size.outputs}, Init::constant(1))};
}

std::pair<Tensor, Tensor> Conv::folded() const {
  if (!norm_) return {padded(filter_), bias_};
  const int64_t outputs = filter_.dim(0);
  const Tensor scale = norm_->gain / sqrt(norm_->running_variance + math::kNormEpsilon);
  const Tensor rows = reshape(filter_, {outputs, filter_.size() / outputs}) * reshape(scale, {outputs, 1});
  return {padded(reshape(rows, filter_.shape())), norm_->bias - norm_->running_mean * scale};
}

Tensor Conv::operator()(const Tensor& x, Activation activation, Statistics statistics, Tensor residual) const {
  if (norm_ && statistics == Statistics::kBatch) {
    return batch_norm(conv2d(x, padded(filter_), {stride_}), *norm_, residual, activation);
  }
  const auto [filter, bias] = folded();
  return conv2d(x, filter,
                {.stride = stride_,
                 .bias = bias,
                 .residual = std::move(residual),
                 .activation = activation,
                 .overflow_flag = overflow_flag_});
}

void Conv::freeze(const Tensor& overflow_flag, Scan scan) {
  if (scan == Scan::kOutput) overflow_flag_ = overflow_flag;
  const GradMode off(false);
  constexpr float kLargestFloat16 = 65504;
  const auto overflows = [](float value) { return std::abs(value) > kLargestFloat16; };
  const auto keep = [&](const Tensor& x) {
    if (overflow_flag && std::ranges::any_of(x.floats(), overflows)) overflow_flag.fill(NAN);
    Tensor kept = Tensor::resident(x.device(), x.shape(), x.device().info().storage);
    kept.copy_from(x);
    return kept;
  };
  const auto [filter, bias] = folded();
  filter_ = keep(filter).freeze();
  bias_ = keep(bias);
  norm_.reset();
  reads_images_ = false;  // The filter is padded already.
}

}  // namespace milgrad
