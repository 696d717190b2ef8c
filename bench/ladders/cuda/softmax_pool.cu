// pooled = Σ_i softmax(scores)[i] · values[i]. The output is one short row, so the difficulty is to find work for the
// whole GPU.
#include "milgrad/bench/ladders/cuda/rung.cuh"

namespace milgrad::ladders {
namespace {

constexpr int64_t kRunRows = 128;

// A thread adds up N columns over a run of rows.
template <int N>
__global__ void pool_rows(const float* weights, const float* values, float* pooled, int64_t rows, int width,
                          int64_t run) {
  const int64_t first = grid_thread() / (width / N) * run, column = grid_thread() % (width / N) * N;
  if (first >= rows) return;
  Pack<N> sums{};
  for (int64_t row = first; row < math::min(first + run, rows); ++row) {
    const Pack<N> value = Pack<N>::load(values + row * width + column);
    for (int j = 0; j < N; ++j) sums[j] += weights[row] * value[j];
  }
  for (int j = 0; j < N; ++j) atomicAdd(pooled + column + j, sums[j]);
}

template <int N>
Tensors pool_in_runs(const Tensors& x, const Tensor& weights, int64_t run) {
  const int64_t rows = x[1].dim(0), width = x[1].dim(1);
  const Tensor pooled = Tensor::full(x[1].device(), {1, width}, 0);
  launch_threads(pool_rows<N>, math::ceil_div(rows, run) * width / N, pooled, floats(weights), floats(x[1]),
                 floats(pooled), rows, static_cast<int>(width), run);
  return {pooled};
}

// 1. A softmax by general ops, and then a thread a column. The loads are coalesced, but 512 columns make two blocks,
// and every other multiprocessor idles.
Tensors pool_by_columns(const Tensors& x) { return pool_in_runs<1>(x, exp(log_softmax(x[0], 0)), x[1].dim(0)); }

// 2. Split the rows too, and add the runs atomically. The GPU is full, but the order of the additions, and so the last
// bits, change from launch to launch.
Tensors pool_by_runs(const Tensors& x) { return pool_in_runs<1>(x, exp(log_softmax(x[0], 0)), kRunRows); }

// 3. The softmax's several launches now take longer than the sum that they serve. A softmax is the same under any
// shift, so leave out the maximum, divide the short result instead of the long weights, and load 16 bytes a thread.
// This overflows once a score passes 88.
Tensors pool_unnormalised(const Tensors& x) {
  const Tensor terms = exp(x[0]);
  return {pool_in_runs<4>(x, terms, kRunRows)[0] / sum(terms)};
}

// 4. kernels/cuda/attention_pool.cu shifts each run by its own maximum, which is safe and needs no pass over the
// whole. A second kernel brings the runs to one scale and adds them in a fixed order: two launches and no atomics.
Tensors shipped_pool(const Tensors& x) { return {attention_pool(x[0], x[1])}; }

}  // namespace

Ladder softmax_pool_ladder(int64_t rows, int64_t width) {
  return {sized("softmax pooling", {rows, width}),
          {{{rows, 1}, CaseInput::kReal, 4}, {{rows, width}}},
          2.0 * rows * width,
          4.0 * rows * width,
          {{"a thread a column", pool_by_columns},
           {"runs of rows, added atomically", pool_by_runs},
           {"divide last, 16-byte loads", pool_unnormalised},
           {"shipped", shipped_pool}}};
}

}  // namespace milgrad::ladders
