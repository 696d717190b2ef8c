// Each direction is three kernels: sum the columns, finish each channel, and then apply.
#include "milgrad/kernels/cuda/columns.cuh"

namespace milgrad::cuda {
namespace {

constexpr int kNormSumWaves = 3, kNormApplyWaves = 12;

// Forward, without a `gradient`: Σ(x − shift) and Σ(x − shift)². Backward: Σ gradient and Σ gradient·(x − mean).
template <class T, int N>
__global__ void norm_sums_kernel(op::BatchNorm op, const T* gradient, ColumnSplit split, float* partials) {
  const int64_t column = split.column<N>();
  Pack<N> sums{}, products{};
  if (column < op.channels) {
    const Pack<N> shift =
        gradient != nullptr ? Pack<N>::load(typed<float>(op.norms) + column) : Pack<N>::load(typed<T>(op.x) + column);
#pragma unroll 4
    for (int64_t row = split.first_row(blockIdx.x); row < split.end_row(blockIdx.x); row += split.row_step()) {
      Pack<N> centred = Pack<N>::load(typed<T>(op.x) + row * op.channels + column);
      for (int j = 0; j < N; ++j) centred[j] -= shift[j];
      const Pack<N> term = gradient != nullptr ? Pack<N>::load(gradient + row * op.channels + column) : centred;
      for (int j = 0; j < N; ++j) {
        sums[j] += term[j];
        products[j] += term[j] * centred[j];
      }
    }
  }
  split.write_partial(sums, partials + 2 * blockIdx.x * op.channels);
  split.write_partial(products, partials + (2 * blockIdx.x + 1) * op.channels);
}

// Backward, it leaves the two means that the gradient needs in `means`.
template <class T>
__global__ void norm_finish_kernel(op::BatchNormGrad op, int runs, const float* partials, float* means) {
  const op::BatchNorm& f = op.forward;
  const int64_t c = finish_column();
  const float sum = finish_sum(runs, c < f.channels, [&](int run) { return partials[2 * run * f.channels + c]; });
  const float product =
      finish_sum(runs, c < f.channels, [&](int run) { return partials[(2 * run + 1) * f.channels + c]; });
  if (threadIdx.x >= kFinishColumns || c >= f.channels) return;
  float* norms = typed<float>(f.norms);
  if (op.y_gradient.data == nullptr) {
    const auto norm = math::Norm<float>::measure(static_cast<float>(typed<T>(f.x)[c]), sum, product, f.rows,
                                                 typed<float>(f.running_mean)[c], typed<float>(f.running_variance)[c]);
    norms[c] = norm.mean;
    norms[f.channels + c] = norm.inverse_deviation;
    return;
  }
  typed<float>(op.bias_gradient)[c] += sum;
  typed<float>(op.gain_gradient)[c] += product * norms[f.channels + c];
  means[c] = sum / static_cast<float>(f.rows);
  means[f.channels + c] = product * norms[f.channels + c] / static_cast<float>(f.rows);
}

template <class T, int N>
__global__ void norm_apply_kernel(op::BatchNormGrad op, ColumnSplit split, const float* means) {
  const op::BatchNorm& f = op.forward;
  const int64_t column = split.column<N>();
  if (column >= f.channels) return;
  const bool backward = op.y_gradient.data != nullptr;
  const auto of_channels = [&](const float* values) { return Pack<N>::load(values + column); };
  const Pack<N> mean = of_channels(typed<float>(f.norms)), inverse = of_channels(typed<float>(f.norms) + f.channels);
  const Pack<N> gain = of_channels(typed<float>(f.gain)), offset = of_channels(backward ? means : typed<float>(f.bias));
  const Pack<N> mean_product = backward ? of_channels(means + f.channels) : Pack<N>{};
  const T* __restrict__ others = typed<T>(backward ? op.y_gradient : f.residual);
  T* __restrict__ out = typed<T>(backward ? op.x_gradient : f.y);
  for (int64_t row = split.first_row(blockIdx.x); row < split.end_row(blockIdx.x); row += split.row_step()) {
    const int64_t at = row * f.channels + column;
    Pack<N> x = Pack<N>::load(typed<T>(f.x) + at);
    const Pack<N> other = others != nullptr ? Pack<N>::load(others + at) : Pack<N>{};
    for (int j = 0; j < N; ++j) {
      const math::Norm<float> norm{mean[j], inverse[j]};
      x[j] = backward ? norm.input_gradient(x[j], other[j], gain[j], offset[j], mean_product[j])
                      : math::max(norm.standard(x[j]) * gain[j] + offset[j] + other[j], f.relu ? 0 : -INFINITY);
    }
    x.store(out + at);
  }
}

}  // namespace

// The forward pass is this with no gradient.
void execute(const op::BatchNormGrad& op, const Context& context) {
  const op::BatchNorm& f = op.forward;
  with_packs(f.x.type, {f.channels}, {f.x, f.y, f.residual, f.gain, f.bias, op.y_gradient, op.x_gradient},
             [&]<class T, int N>() {
               const ColumnSplit split(f.rows, f.channels, N, kNormSumWaves * context.processors);
               const ColumnSplit finer(f.rows, f.channels, N, kNormApplyWaves * context.processors);
               float* means = context.scratch(2 * (split.runs + 1) * f.channels);
               float* partials = means + 2 * f.channels;
               launch(norm_sums_kernel<T, N>, split.grid(), kThreads, ColumnSplit::shared_bytes(N), context, f,
                      op.y_gradient.as<T>(), split, partials);
               launch(norm_finish_kernel<T>, finish_blocks(f.channels), kThreads, kFinishShared, context, op,
                      split.runs, partials, means);
               launch(norm_apply_kernel<T, N>, finer.grid(), kThreads, 0, context, op, finer, means);
             });
}

void execute(const op::BatchNorm& op, const Context& context) { execute(op::BatchNormGrad{op}, context); }

}  // namespace milgrad::cuda
