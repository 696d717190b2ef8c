#pragma once

#include <array>

#include "milgrad/engine/ops.h"
#include "milgrad/engine/segments.h"

// The coarse ops that models are made of. Weights may be float32 while activations have the storage type.
namespace milgrad {

enum class Activation { kNone, kRelu };
using math::Pooling;

// dropout(activation(x · weightᵀ + bias)), in the type of `x`. The bias is optional.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation = Activation::kNone,
              const math::Dropout& dropout = {});

// A linear layer for each row of `x`, with one output: [1, rows] of x[i] · weight[i] + bias[i].
Tensor row_dots(const Tensor& x, const Tensor& weight, const Tensor& bias);

// From gates [rows, 2·width] to scores [rows, branches]: dropout(tanh(first half) ⊙ σ(second half)) · weightᵀ + bias.
Tensor gated_attention(const Tensor& gates, const Tensor& weight, const Tensor& bias,
                       const math::Dropout& dropout = {});

// The weighted mean of `values` for each bag and each column of `scores`: [bags·branches, width]. Bags are equal runs
// of rows.
Tensor attention_pool(const Tensor& scores, const Tensor& values, Pooling pooling = Pooling::kSoftmax,
                      int64_t bags = 1);
// The same for packed bags of any sizes.
Tensor attention_pool(const Tensor& scores, const Tensor& values, const Segments& segments,
                      Pooling pooling = Pooling::kSoftmax);
// The mean of each bag's rows: [bags, width].
Tensor mean_pool_bags(const Tensor& values, const Segments& segments);
// Over each bag's rows, for each column.
Tensor log_softmax(const Tensor& scores, const Segments& segments);

// Means over the rows of scores [rows, classes], with int32 labels.
Tensor cross_entropy(const Tensor& scores, const Tensor& labels);
Tensor smooth_svm(const Tensor& scores, const Tensor& labels, double margin = 1, double temperature = 1);
// What these losses and NT-Xent are made of. Weighting a loss by its formula's `scale` costs no further kernel.
Tensor row_loss(const math::LogSumLoss& formula, const Tensor& scores, const Tensor& labels = {});

// Cox's negative log partial likelihood with Efron's ties, as a mean over the events, or 0 if there is none. Each input
// is [patients] or [patients, 1], in any order of time. Events are 1, or 0 for the censored. Only `risks` has a
// gradient. A risk that is not finite, a time of NaN or any other event gives NaN.
Tensor cox_loss(const Tensor& risks, const Tensor& times, const Tensor& events);

Tensor unit_rows(const Tensor& x);
// NT-Xent of each tile against the bags' vectors, with its own bag as the positive and only the others in the
// denominator. Bags are equal runs of tiles, and there must be two.
Tensor nt_xent_bags(const Tensor& tiles, const Tensor& bags, double temperature);
// SimCLR's NT-Xent, in which row i of each view is the other's positive.
Tensor nt_xent_pairs(const Tensor& first, const Tensor& second, double temperature);

// Images are NHWC, in the storage type.

// From uint8 [images, height, width, 3] to (pixel − mean) / deviation, with as many channels as the device pads to.
struct PixelScale {
  std::array<float, 3> mean, deviation;
};
Tensor normalise_pixels(const Tensor& rgb, const PixelScale& scale);

struct ConvOptions {
  int64_t stride = 1;
  Tensor bias, residual;  // Both optional. Without gradients, a residual that is moved in may become the output.
  Activation activation = Activation::kNone;
  bool padded = true;  // With size / 2 zeros on each side.
  // In float16, this one value becomes NaN if the output overflows. A later ReLU could turn the infinity back into
  // zero.
  Tensor overflow_flag;
};
// The filter is [outputs, size, size, channels].
Tensor conv2d(const Tensor& x, const Tensor& filter, ConvOptions options = {});
// A filter for RGB images, with zeros for the channels that the device adds to them.
Tensor pad_image_filter(const Tensor& filter);

Tensor max_pool(const Tensor& x, int64_t size, int64_t stride, int64_t pad, Activation activation = Activation::kNone);
// Adaptive mean pooling to cells × cells, flattened channel by channel as in PyTorch, in the real type.
Tensor mean_pool(const Tensor& x, int64_t cells);

struct NormParameters {
  Tensor gain, bias, running_mean, running_variance;
};
// activation(normalised x + residual) in training mode: it uses the batch's statistics, and updates the running ones.
Tensor batch_norm(const Tensor& x, const NormParameters& norm, const Tensor& residual = {},
                  Activation activation = Activation::kNone);

// For ops with an epilogue: takes `gradient` back through a ReLU scaled by `scale`, and adds the bias's share.
Tensor epilogue_grad(Tensor gradient, const Tensor& output, Activation activation, const Tensor& bias,
                     double scale = 1);

}  // namespace milgrad
