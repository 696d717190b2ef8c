// The softmax is never written out. Each block pools a run of rows under that run's own maximum, and a second kernel
// brings the runs to one scale, so the values are read once.
#include "milgrad/kernels/cuda/columns.cuh"

namespace milgrad::cuda {
namespace {

using Sums = math::PoolSums<float>;

// blockIdx.x counts runs, bag after bag. Partials are [bag, branch, run, width], and their sums [bag, branch, run].
template <class T, int N, int K>
__global__ void pool_runs_kernel(op::AttentionPool op, int first, ColumnSplit split, float* partials,
                                 Sums* partial_sums) {
  const Warp warp;
  const int64_t bag = blockIdx.x / split.runs, column = split.column<N>();
  const int run = blockIdx.x % split.runs, branches = op.branches;
  const float* scores = typed<float>(op.scores) + bag * op.rows * branches + first;
  const int64_t start = run * split.run, end = split.end_row(run);
  Sums sums[K];
  for (int k = 0; k < K; ++k) {  // Each warp finds the maximum by itself, which is cheaper than a barrier.
    float top = -INFINITY;
    for (int64_t row = start + warp.rank(); row < end; row += kWarp) top = fmaxf(top, scores[row * branches + k]);
    sums[k] = {warp.max(top), 0, 0};
  }
  Pack<N> pooled[K] = {};
  const T* values = typed<T>(op.values) + bag * op.rows * op.width + column;
#pragma unroll 4
  for (int64_t row = column < op.width ? split.first_row(run) : end; row < end; row += split.row_step()) {
    const Pack<N> value = Pack<N>::load(values + row * op.width);
    for (int k = 0; k < K; ++k) {
      const float term = sums[k].term(op.pooling, scores[row * branches + k]);
      for (int j = 0; j < N; ++j) pooled[k][j] += term * value[j];
    }
  }
  for (int k = 0; k < K; ++k) {
    const int64_t slot = (bag * branches + first + k) * split.runs + run;
    split.write_partial(pooled[k], partials + slot * op.width);
    if (blockIdx.y > 0 || static_cast<int>(threadIdx.x) / kWarp != k) continue;
    for (int64_t row = start + warp.rank(); row < end; row += kWarp)
      sums[k].add(sums[k].term(op.pooling, scores[row * branches + k]));
    const Sums all{sums[k].shift, warp.sum(sums[k].total), warp.sum(sums[k].magnitude)};
    if (warp.rank() == 0) partial_sums[slot] = all;
  }
}

// blockIdx.y goes over bags and branches.
__global__ void pool_finish_kernel(op::AttentionPool op, int runs, const float* partials, const Sums* partial_sums) {
  const Warp warp;
  const int64_t column = finish_column();
  for (int64_t output = blockIdx.y; output < op.bags * op.branches; output += gridDim.y) {
    const Sums* parts = partial_sums + output * runs;
    Sums sums{-INFINITY, 0, 0};
#pragma unroll 4
    for (int run = warp.rank(); run < runs; run += kWarp) sums.shift = fmaxf(sums.shift, parts[run].shift);
    sums.shift = warp.max(sums.shift);
#pragma unroll 4
    for (int run = warp.rank(); run < runs; run += kWarp) {
      sums.total += parts[run].total * sums.rescale(op.pooling, parts[run].shift);
      sums.magnitude += parts[run].magnitude * sums.rescale(op.pooling, parts[run].shift);
    }
    sums = {sums.shift, warp.sum(sums.total), warp.sum(sums.magnitude)};
    const float total = finish_sum(runs, column < op.width, [&](int run) {
      return partials[(output * runs + run) * op.width + column] * sums.rescale(op.pooling, parts[run].shift);
    });
    if (threadIdx.x < kFinishColumns && column < op.width)
      typed<float>(op.pooled)[output * op.width + column] = total / sums.divisor();
    if (threadIdx.x == 0 && column == 0) typed<Sums>(op.sums)[output] = sums;
  }
}

// A warp a row. Launches for later branches add to what the first wrote.
template <class T, int N, int K>
__global__ void pool_grad_kernel(op::AttentionPoolGrad op, int first, int blocks_a_bag) {
  const op::AttentionPool& f = op.forward;
  const Warp warp;
  const int width = f.width, branches = f.branches;
  const int64_t bag = blockIdx.x / blocks_a_bag, output = bag * branches + first;
  const float* __restrict__ gradients = typed<float>(op.pooled_gradient) + output * width;
  Sums sums[K];
  float pooled_dots[K] = {};
  for (int k = 0; k < K; ++k) {
    sums[k] = typed<Sums>(f.sums)[output + k];
    for (int column = warp.rank() * N; column < width; column += kWarp * N) {
      const Pack<N> gradient = Pack<N>::load(gradients + k * width + column);
      const Pack<N> pooled = Pack<N>::load(typed<float>(f.pooled) + (output + k) * width + column);
      for (int j = 0; j < N; ++j) pooled_dots[k] += gradient[j] * pooled[j];
    }
  }
  for (int k = 0; k < K; ++k) pooled_dots[k] = warp.sum(pooled_dots[k]);

  constexpr int kWarps = kThreads / kWarp;
  for (int64_t i = blockIdx.x % blocks_a_bag * kWarps + threadIdx.x / kWarp; i < f.rows; i += blocks_a_bag * kWarps) {
    const int64_t row = bag * f.rows + i;
    const T* __restrict__ values = typed<T>(f.values) + row * width;
    T* __restrict__ out = typed<T>(op.value_gradient) + row * width;
    float scores[K], weights[K], own[K] = {};
    for (int k = 0; k < K; ++k) {
      scores[k] = typed<float>(f.scores)[row * branches + first + k];
      weights[k] = sums[k].weight(f.pooling, scores[k]);
    }
#pragma unroll 2
    for (int column = warp.rank() * N; column < width; column += kWarp * N) {
      const Pack<N> value = Pack<N>::load(values + column);
      Pack<N> result = first > 0 ? Pack<N>::load(out + column) : Pack<N>{};
      for (int k = 0; k < K; ++k) {
        const Pack<N> gradient = Pack<N>::load(gradients + k * width + column);
        for (int j = 0; j < N; ++j) {
          own[k] += gradient[j] * value[j];
          result[j] += weights[k] * gradient[j];
        }
      }
      result.store(out + column);
    }
    for (int k = 0; k < K; ++k) {
      const float gradient = sums[k].score_gradient(f.pooling, scores[k], warp.sum(own[k]), pooled_dots[k]);
      if (warp.rank() == 0) typed<float>(op.score_gradient)[row * branches + first + k] = gradient;
    }
  }
}

}  // namespace

void execute(const op::AttentionPool& op, const Context& context) {
  with_packs(op.values.type, {op.width}, {op.values}, [&]<class T, int N>() {
    const int64_t most = std::min(math::ceil_div(2 * context.processors, op.bags), math::ceil_div(op.rows, 16));
    const ColumnSplit split(op.rows, op.width, N, most);
    const int64_t slots = op.bags * op.branches * split.runs;
    float* partials = context.scratch(slots * (op.width + 3));
    auto* sums = reinterpret_cast<Sums*>(partials + slots * op.width);
    with_branch_groups(op.branches, [&]<int K>(int first) {
      launch(pool_runs_kernel<T, N, K>, dim3(op.bags * split.runs, split.groups), kThreads,
             ColumnSplit::shared_bytes(N), context, op, first, split, partials, sums);
    });
    launch(pool_finish_kernel, dim3(finish_blocks(op.width), std::min<int64_t>(op.bags * op.branches, 1024)), kThreads,
           kFinishShared, context, op, split.runs, partials, sums);
  });
}

void execute(const op::AttentionPoolGrad& op, const Context& context) {
  const op::AttentionPool& f = op.forward;
  with_packs(
      f.values.type, {f.width}, {f.values, f.pooled, op.pooled_gradient, op.value_gradient}, [&]<class T, int N>() {
        const int blocks_a_bag = blocks_for(f.rows * kWarp, context, 4);
        with_branch_groups(f.branches, [&]<int K>(int first) {
          launch(pool_grad_kernel<T, N, K>, f.bags * blocks_a_bag, kThreads, 0, context, op, first, blocks_a_bag);
        });
      });
}

}  // namespace milgrad::cuda
