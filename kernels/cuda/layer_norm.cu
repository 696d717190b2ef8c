// A warp takes a row. It reads the row from memory once, and after that from the first-level cache.
#include "milgrad/kernels/cuda/columns.cuh"

namespace milgrad::cuda {
namespace {

using RowNorm = math::Norm<float>;

constexpr int kNormGradWaves = 2;

// `sum` is of this lane's part of the row.
template <int N>
__device__ RowNorm measure_row(const float* x, int width, float sum, float epsilon) {
  const Warp warp;
  const float mean = warp.sum(sum) / static_cast<float>(width);
  float squares = 0;
  for (int column = warp.rank() * N; column < width; column += kWarp * N) {
    const Pack<N> pack = Pack<N>::load(x + column);
    for (int j = 0; j < N; ++j) squares += (pack[j] - mean) * (pack[j] - mean);
  }
  return {mean, 1 / std::sqrt(warp.sum(squares) / static_cast<float>(width) + epsilon)};
}

template <class T, int N>
__global__ void layer_norm_kernel(op::LayerNorm op) {
  const Warp warp;
  const int width = op.width;
  const bool adds = op.addend.data != nullptr;
  for (int64_t row = grid_thread() / kWarp; row < op.rows; row += grid_threads() / kWarp) {
    const int64_t first = row * width;
    float sum = 0;
#pragma unroll 4
    for (int column = warp.rank() * N; column < width; column += kWarp * N) {
      Pack<N> pack = Pack<N>::load(typed<float>(op.x) + first + column);
      const Pack<N> addend = adds ? Pack<N>::load(typed<T>(op.addend) + first + column) : Pack<N>{};
      for (int j = 0; j < N; ++j) {
        pack[j] += addend[j];
        sum += pack[j];
      }
      if (adds) pack.store(typed<float>(op.sum) + first + column);
    }
    const float* x = (adds ? typed<float>(op.sum) : typed<float>(op.x)) + first;
    const RowNorm norm = measure_row<N>(x, width, sum, op.epsilon);
    for (int column = warp.rank() * N; column < width; column += kWarp * N) {
      Pack<N> pack = Pack<N>::load(x + column);
      const Pack<N> gain = Pack<N>::load(typed<float>(op.gain) + column);
      const Pack<N> bias = Pack<N>::load(typed<float>(op.bias) + column);
      for (int j = 0; j < N; ++j) pack[j] = norm.standard(pack[j]) * gain[j] + bias[j];
      pack.store(typed<T>(op.y) + first + column);
    }
  }
}

// Writes x's gradient, and leaves each row's statistics for the next kernel.
template <class T, int N>
__global__ void layer_norm_input_grad_kernel(op::LayerNormGrad op, RowNorm* norms) {
  const op::LayerNorm& f = op.forward;
  const Warp warp;
  const int width = f.width;
  for (int64_t row = grid_thread() / kWarp; row < f.rows; row += grid_threads() / kWarp) {
    const float* x = typed<float>(f.x) + row * width;
    const auto standard_gradient = [&](int column) {
      Pack<N> gradient = Pack<N>::load(typed<T>(op.y_gradient) + row * width + column);
      const Pack<N> gain = Pack<N>::load(typed<float>(f.gain) + column);
      for (int j = 0; j < N; ++j) gradient[j] *= gain[j];
      return gradient;
    };
    float sum = 0;
    for (int column = warp.rank(); column < width; column += kWarp) sum += x[column];
    const RowNorm norm = measure_row<N>(x, width, sum, f.epsilon);
    if (warp.rank() == 0) norms[row] = norm;

    float gradients = 0, products = 0;
    for (int column = warp.rank() * N; column < width; column += kWarp * N) {
      const Pack<N> pack = Pack<N>::load(x + column), gradient = standard_gradient(column);
      for (int j = 0; j < N; ++j) {
        gradients += gradient[j];
        products += gradient[j] * norm.standard(pack[j]);
      }
    }
    const float mean_gradient = warp.sum(gradients) / static_cast<float>(width);
    const float mean_product = warp.sum(products) / static_cast<float>(width);
    for (int column = warp.rank() * N; column < width; column += kWarp * N) {
      const Pack<N> pack = Pack<N>::load(x + column);
      Pack<N> gradient = standard_gradient(column);
      for (int j = 0; j < N; ++j)
        gradient[j] = norm.input_gradient(pack[j], gradient[j], 1, mean_gradient, mean_product);
      gradient.store(typed<float>(op.x_gradient) + row * width + column);
    }
  }
}

// The gain's and the bias's gradients are sums down the columns. Partials are [run, gain or bias, width].
template <class T, int N>
__global__ void layer_norm_parameter_grad_kernel(op::LayerNormGrad op, ColumnSplit split, const RowNorm* norms,
                                                 float* partials) {
  const op::LayerNorm& f = op.forward;
  const int64_t column = split.column<N>(), end = column < f.width ? split.end_row(blockIdx.x) : 0;
  Pack<N> gain_sums{}, bias_sums{};
  for (int64_t row = split.first_row(blockIdx.x); row < end; row += split.row_step()) {
    const Pack<N> x = Pack<N>::load(typed<float>(f.x) + row * f.width + column);
    const Pack<N> gradient = Pack<N>::load(typed<T>(op.y_gradient) + row * f.width + column);
    for (int j = 0; j < N; ++j) {
      gain_sums[j] += gradient[j] * norms[row].standard(x[j]);
      bias_sums[j] += gradient[j];
    }
  }
  split.write_partial(gain_sums, partials + 2 * blockIdx.x * f.width);
  split.write_partial(bias_sums, partials + (2 * blockIdx.x + 1) * f.width);
}

}  // namespace

void execute(const op::LayerNorm& op, const Context& context) {
  with_packs(op.y.type, {op.width}, {op.x, op.addend, op.sum, op.gain, op.bias, op.y}, [&]<class T, int N>() {
    launch(layer_norm_kernel<T, N>, blocks_for(op.rows * kWarp, context), kThreads, 0, context, op);
  });
}

void execute(const op::LayerNormGrad& op, const Context& context) {
  const op::LayerNorm& f = op.forward;
  with_packs(op.y_gradient.type, {f.width}, {f.x, f.gain, op.y_gradient, op.x_gradient}, [&]<class T, int N>() {
    const ColumnSplit split(f.rows, f.width, N, kNormGradWaves * context.processors);
    const int64_t sums = 2 * f.width * split.runs;
    float* partials = context.scratch(sums + f.rows * sizeof(RowNorm) / sizeof(float));
    auto* norms = reinterpret_cast<RowNorm*>(partials + sums);
    launch(layer_norm_input_grad_kernel<T, N>, blocks_for(f.rows * kWarp, context), kThreads, 0, context, op, norms);
    launch(layer_norm_parameter_grad_kernel<T, N>, split.grid(), kThreads, ColumnSplit::shared_bytes(N), context, op,
           split, norms, partials);
    add_partials(partials, split.runs, 2 * f.width, f.width, op.gain_gradient.as<float>(), op.bias_gradient.as<float>(),
                 context);
  });
}

}  // namespace milgrad::cuda
