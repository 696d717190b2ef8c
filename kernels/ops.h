#pragma once

#include <memory>
#include <mutex>
#include <variant>

#include "milgrad/kernels/buffer.h"
#include "milgrad/kernels/math/attention.h"
#include "milgrad/kernels/math/cox.h"
#include "milgrad/kernels/math/elementwise.h"
#include "milgrad/kernels/math/image.h"
#include "milgrad/kernels/math/losses.h"
#include "milgrad/kernels/math/random.h"
#include "milgrad/kernels/math/transformer.h"
#include "milgrad/kernels/math/update.h"

// The arguments of every kernel. Arrays are dense and row-major, and their shapes have been checked by the caller.
// A buffer has the back end's real type unless it is marked "real or storage". The buffers of one op that have this
// mark share a type. "+=" marks an output that is added to.
namespace milgrad::op {

struct Fill {
  Buffer out;  // real or storage
  int64_t count;
  double value;
};

// Copies a block between two arrays, each real or storage by itself. Both may be int32, unless it accumulates.
struct Copy {
  Buffer in, out;
  int64_t rows, columns, in_stride, out_stride;
  bool accumulate = false;
};

// out = formula(a, b), or gradient · one of its slopes. Without `b`, the second operand is `constant`.
struct Elementwise {
  math::Formula formula;
  math::Part part;
  Buffer a, b, gradient, out;
  math::Broadcast a_index, b_index;
  double constant;
  int64_t count;
};

// out[i] = in[index(i)]
struct Rearrange {
  Buffer in;  // May be int32, whose values become real.
  Buffer out;
  math::Broadcast index;
  int64_t count;
};

// The sum or maximum over the middle axis of [outer, length, inner].
struct Reduce {
  math::Reduction reduction;
  Buffer in, out;
  int64_t outer, length, inner;
};

// Running sums along the middle axis of [outer, length, inner].
struct Cumsum {
  math::Direction direction;
  Buffer in, out;
  int64_t outer, length, inner;
};

// Where a back end keeps its own form of weights that will never change.
struct WeightCache {
  std::once_flag made;
  std::shared_ptr<void> prepared;
};

// c[m, n] = dropout(relu(a·b + bias)), or c += a·b. A transposed `a` is stored as [k, m], and `b` as [n, k].
struct Matmul {
  Buffer a, b, c;  // real or storage; `c` may be real though the others are not
  int64_t m, n, k;
  bool transpose_a = false, transpose_b = false, accumulate = false;
  Buffer bias;  // real or storage
  bool relu = false;
  math::Dropout dropout;
  WeightCache* cache = nullptr;  // Of `b`, transposed.
};

struct Drop {
  Buffer in, out;  // real or storage
  int64_t count;
  math::Dropout dropout;
};

// The backward pass of an epilogue, in place: gradient ← scale · gradient where output > 0, and 0 elsewhere.
struct EpilogueGrad {
  Buffer gradient, output;  // real or storage; without `output` the gradient is left as it is
  Buffer bias_gradient;     // += the column sums; optional
  int64_t rows, columns;
  double scale = 1;
};

// picked[i] = table[indices[i]] or, to scatter, table[indices[i]] += picked[i]. An index out of range gathers NaN.
struct Gather {
  Buffer table;  // real or storage
  Buffer indices, picked;
  int64_t table_rows, count, columns;
  bool scatter = false;
};

// Ranks rows by falling score and then by index. Writes the first `top` of them, then the last `bottom` from the end.
struct TopK {
  Buffer scores, indices;
  int64_t rows, stride, top, bottom;
};

// `count` of the int32 `items`, drawn without replacement.
struct Sample {
  Buffer items, drawn;
  int64_t size, count;
  math::RandomStream stream;
};

// scores[i, k] = bias[k] + Σ_j weight[k, j] · dropout(tanh(gates[i, j]) · σ(gates[i, width + j]))
struct GatedAttention {
  Buffer gates;  // real or storage
  Buffer weight, bias, scores;
  int64_t rows, width, branches;
  math::Dropout dropout;
};

struct GatedAttentionGrad {
  GatedAttention forward;
  Buffer score_gradient;
  Buffer gate_gradient;                   // real or storage
  Buffer weight_gradient, bias_gradient;  // +=
};

// pooled[bag, k] = Σ_i weight(scores[bag, i, k]) · values[bag, i]. Leaves a PoolSums for each bag and branch in `sums`.
struct AttentionPool {
  math::Pooling pooling;
  Buffer scores;
  Buffer values;  // real or storage
  Buffer pooled, sums;
  math::BagRows bags;
  int64_t width, branches;
};

struct AttentionPoolGrad {
  AttentionPool forward;
  Buffer pooled_gradient, score_gradient;
  Buffer value_gradient;  // real or storage
};

// The mean loss over rows, and its gradient.
struct RowLoss {
  math::LogSumLoss formula;
  Buffer scores, labels, loss, gradient;
  int64_t rows, columns;
};

// The mean over events of Cox's loss, and its gradient by the risks. Both are 0 without an event, and NaN if any
// math::CoxPatient is not valid.
struct CoxLoss {
  Buffer risks, times, events, loss, gradient;
  int64_t count;
};

// Scales rows to length one or, given `gradient`, is the backward pass of that.
struct UnitRows {
  Buffer in, gradient, out;
  int64_t rows, columns;
};

// out[i] = x[i] · weight[i] + bias[i]
struct RowDots {
  Buffer x, weight, bias, out;
  int64_t rows, columns;
};

struct RowDotsGrad {
  RowDots forward;
  Buffer gradient, x_gradient;
  Buffer weight_gradient, bias_gradient;  // +=
};

// Scales `gradients` down, in place, until their L2 norm is at most `limit`.
struct Clip {
  Buffer gradients;
  int64_t count;
  double limit;
};

// One optimiser step over flat buffers. It clears the gradients and advances the int32 `clock`.
struct Update {
  math::UpdateRule rule;
  Buffer weights, gradients;
  Buffer first_moment, second_moment;  // SGD has no second, and without momentum no first.
  Buffer clock;
  Buffer shadow;  // An optional copy of the new weights in the storage type.
  int64_t count;
  const int64_t* ends;  // On the host: where each parameter ends, up to `count`.
};

// out[pixel, c] = rgb[pixel, c] · gain[c] + offset[c], and zero in any channel past the third.
struct Pixels {
  Buffer rgb;
  Buffer out;  // real or storage
  int64_t count, channels;
  float gain[3], offset[3];
};

// y = relu(x ∗ filter + residual + bias), with the filter as [outputs, size, size, channels].
// All but the flag are real or storage. On a host, `y` may be `residual`.
struct Conv {
  math::Window window;
  int64_t outputs;
  Buffer x, filter, y, bias, residual;
  bool relu = false;
  WeightCache* cache = nullptr;
  Buffer overflow_flag;  // Optional, for float16: one real value that is set to NaN if `y` overflows.
};

struct ConvInputGrad {
  Conv forward;
  Buffer y_gradient, x_gradient;  // real or storage
};

struct ConvFilterGrad {
  Conv forward;
  Buffer y_gradient;       // real or storage
  Buffer filter_gradient;  // +=
};

struct MaxPool {
  math::Window window;
  Buffer x, y;        // real or storage
  Buffer taps;        // Optional: for each output, the place in its window of the first maximum, as one byte.
  bool relu = false;  // An output that it clamps has the tap kNoTap.
  static constexpr int kNoTap = 255;
  static constexpr int kMaxSize = 15;  // So that every tap is below kNoTap.
};

struct MaxPoolGrad {
  MaxPool forward;
  Buffer y_gradient, x_gradient;  // real or storage
};

// Averages NHWC `x` into y[image, channel, cells, cells]. Backward, it reads y's gradient and writes x's.
struct MeanPool {
  Buffer x;  // real or storage
  Buffer y;
  int64_t images, height, width, channels, cells;
  bool backward = false;
};

// y = relu(standard(x) · gain + bias + residual) by the batch's own statistics, which it leaves in `norms` as
// [2, channels] and blends into the running ones.
struct BatchNorm {
  Buffer x, residual, y;  // real or storage
  Buffer gain, bias, norms, running_mean, running_variance;
  int64_t rows, channels;
  bool relu = false;
};

struct BatchNormGrad {
  BatchNorm forward;
  Buffer y_gradient, x_gradient;        // real or storage
  Buffer gain_gradient, bias_gradient;  // +=
};

// y = (x − mean) / deviation · gain + bias along each row. Given an addend, it writes sum = x + addend and normalises
// that. `sum` may be `x`.
struct LayerNorm {
  Buffer x;
  Buffer addend;  // real or storage
  Buffer sum;
  Buffer gain, bias;
  Buffer y;  // real or storage
  int64_t rows, width;
  double epsilon;
};

struct LayerNormGrad {
  LayerNorm forward;  // With the rows that were normalised as `x`, and no addend.
  Buffer y_gradient;  // real or storage
  Buffer x_gradient;
  Buffer gain_gradient, bias_gradient;  // +=
};

struct Activate {
  math::Nonlinearity kind;
  Buffer x, y;          // real or storage
  int64_t rows, width;  // Of y.
};

struct ActivateGrad {
  Activate forward;
  Buffer y_gradient, x_gradient;  // real or storage
};

// y[image, token, head] = softmax(q·kᵀ / √head_size)·v, from qkv[image, token, 3, head].
struct SelfAttention {
  static constexpr int kMaxHeadSize = 128;
  Buffer qkv, y;  // real or storage
  int64_t images, tokens, heads, head_size;
};

// It computes the weights again, a few rows at a time, so no tokens × tokens matrix is ever held.
struct SelfAttentionGrad {
  SelfAttention forward;
  Buffer y_gradient, qkv_gradient;  // real or storage
};

// Back ends visit this with their overloads, so one that lacks an op does not compile.
using Any = std::variant<Fill, Copy, Elementwise, Rearrange, Reduce, Cumsum, Matmul, Drop, EpilogueGrad, Gather, TopK,
                         Sample, GatedAttention, GatedAttentionGrad, AttentionPool, AttentionPoolGrad, RowLoss, CoxLoss,
                         UnitRows, RowDots, RowDotsGrad, Clip, Update, Pixels, Conv, ConvInputGrad, ConvFilterGrad,
                         MaxPool, MaxPoolGrad, MeanPool, BatchNorm, BatchNormGrad, LayerNorm, LayerNormGrad, Activate,
                         ActivateGrad, SelfAttention, SelfAttentionGrad>;

}  // namespace milgrad::op
