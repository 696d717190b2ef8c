// The softmax is never written out. Each block pools a run of rows under that run's own maximum, and a second kernel
// brings the runs to one scale, so the values are read once.
#include <cfloat>

#include "milgrad/kernels/cuda/columns.cuh"

namespace milgrad::cuda {
namespace {

using Sums = math::PoolSums<float>;

constexpr float kLeastShift = -FLT_MAX;  // Finite, so that a run whose scores are all masked with −∞ sums to zero.
constexpr int64_t kLeastRun = 16;        // Rows. A shorter run is not worth its partial sums.
constexpr int64_t kMostFinishRows = 1024;  // Of blocks, which loop over any further outputs.
constexpr int kPoolWaves = 2;
constexpr int kScoresAhead = 4;
template <class T>
constexpr int kValuePacksAhead = 20 / sizeof(T);  // The same number of registers for each type.
template <class T>
constexpr int kPoolGradWaves = sizeof(T) == 2 ? 3 : 2;

// blockIdx.x counts runs, bag after bag. Partials are [bag, branch, run, width], and their sums [bag, branch, run].
// Every bag has as many runs as the longest. Those past its end sum to zero.
template <class T, int N, int K>
__global__ void __launch_bounds__(kThreads, kPoolWaves)
    pool_runs_kernel(op::AttentionPool op, int first, ColumnSplit split, float* partials, Sums* partial_sums) {
  const Warp warp;
  const int64_t bag = blockIdx.x / split.runs, column = split.column<N>();
  const int run = blockIdx.x % split.runs, branches = op.branches;
  const int64_t bag_start = op.bags.first(bag);
  const float* scores = typed<float>(op.scores) + bag_start * branches + first;
  const auto scores_of = [&](int64_t row) {
    Pack<K> pack;
    for (int k = 0; k < K; ++k) pack[k] = scores[row * branches + k];
    return pack;
  };
  const int64_t start = run * split.run, end = math::min(start + split.run, op.bags.size(bag));
  // Each warp finds the maximum by itself, which is cheaper than a barrier. The scores are in cache from then on.
  Sums sums[K];
  for (Sums& branch : sums) branch = {kLeastShift, 0, 0};
  each_fetched<kScoresAhead>(start + warp.rank(), end, kWarp, scores_of, [&](int64_t /*row*/, const Pack<K>& score) {
    for (int k = 0; k < K; ++k) sums[k].shift = fmaxf(sums[k].shift, score[k]);
  });
  for (Sums& branch : sums) branch.shift = warp.max(branch.shift);

  Pack<N> pooled[K] = {};
  const T* values = typed<T>(op.values) + bag_start * op.width + column;
  each_fetched<kValuePacksAhead<T>>(
      column < op.width ? split.first_row(run) : end, end, split.row_step(),
      [&](int64_t row) { return std::pair(Stored<T, N>::load(values + row * op.width), scores_of(row)); },
      [&](int64_t /*row*/, const auto& fetched) {
        const Pack<N> value = Pack<N>::of(fetched.first);
        for (int k = 0; k < K; ++k) {
          const float term = sums[k].term(op.pooling, fetched.second[k]);
          for (int j = 0; j < N; ++j) pooled[k][j] += term * value[j];
        }
      });
  for (int k = 0; k < K; ++k) {
    const int64_t slot = (bag * branches + first + k) * split.runs + run;
    split.write_partial(pooled[k], partials + slot * op.width);
    if (blockIdx.y > 0 || static_cast<int>(threadIdx.x) / kWarp != k) continue;
#pragma unroll 1
    for (int64_t row = start + warp.rank(); row < end; row += kWarp)
      sums[k].add(sums[k].term(op.pooling, scores[row * branches + k]));
    const Sums all{sums[k].shift, warp.sum(sums[k].total), warp.sum(sums[k].magnitude)};
    if (warp.rank() == 0) partial_sums[slot] = all;
  }
}

// blockIdx.y goes over bags and branches. A thread merges its runs as they come, so memory is waited for once.
__global__ void pool_finish_kernel(op::AttentionPool op, int runs, const float* partials, const Sums* partial_sums) {
  const Block block;
  const int64_t column = math::min(finish_column(), op.width - 1);
  for (int64_t output = blockIdx.y; output < op.bags.count * op.branches; output += gridDim.y) {
    Sums sums = {kLeastShift, 0, 0};
    float total = 0;
    const auto shift_to = [&](float shift) {
      const float kept = Sums{shift}.rescale(op.pooling, sums.shift);
      sums = {shift, sums.total * kept, sums.magnitude * kept};
      total *= kept;
    };
    each_run(
        runs,
        [&](int64_t run) {
          return std::pair(partial_sums[output * runs + run], partials[(output * runs + run) * op.width + column]);
        },
        [&](int64_t /*run*/, const std::pair<Sums, float>& part) {
          shift_to(fmaxf(sums.shift, part.first.shift));
          const float factor = sums.rescale(op.pooling, part.first.shift);
          sums.total += part.first.total * factor;
          sums.magnitude += part.first.magnitude * factor;
          total += part.second * factor;
        });
    shift_to(block.max(sums.shift));
    sums = {sums.shift, column_sum(sums.total), column_sum(sums.magnitude)};
    total = column_sum(total);
    if (threadIdx.x < kFinishColumns && finish_column() < op.width)
      typed<float>(op.pooled)[output * op.width + column] = total / sums.divisor();
    if (threadIdx.x == 0 && column == 0) typed<Sums>(op.sums)[output] = sums;
  }
}

// A warp takes kGradRows rows at a time, which share each load of the output's gradient. Lane r·K + k looks after the
// score of row r and branch k. Launches for later branches add to what the first wrote.
constexpr int kGradRows = 4;

template <class T, int N, int K>
__global__ void __launch_bounds__(kThreads, kPoolGradWaves<T>)
    pool_grad_kernel(op::AttentionPoolGrad op, int first, int blocks_a_bag) {
  const op::AttentionPool& f = op.forward;
  const Warp warp;
  const int width = f.width, branches = f.branches, lane = warp.rank();
  const int64_t bag = blockIdx.x / blocks_a_bag, output = bag * branches + first;
  const float* gradients = typed<float>(op.pooled_gradient) + output * width;
  const float* pooled = typed<float>(f.pooled) + output * width;
  const Sums sums = typed<Sums>(f.sums)[output + lane % K];

  constexpr int kBlockRows = kThreads / kWarp * kGradRows;
  const int end = f.bags.first(bag + 1);
  for (int64_t row = f.bags.first(bag) + blockIdx.x % blocks_a_bag * kBlockRows + threadIdx.x / kWarp * kGradRows;
       row < end; row += blocks_a_bag * kBlockRows) {
    const int rows = math::min<int64_t>(end - row, kGradRows);
    const int64_t score_at = (row + lane / K) * branches + first + lane % K;
    const float score = lane < rows * K ? typed<float>(f.scores)[score_at] : sums.shift;
    const float weight = sums.weight(f.pooling, score);
    float weights[kGradRows][K], own[kGradRows][K] = {}, pooled_dots[K] = {};
    for (int at = 0; at < kGradRows * K; ++at) weights[at / K][at % K] = __shfl_sync(kAllLanes, weight, at);
#pragma unroll 1
    for (int column = lane * N; column < width; column += kWarp * N) {
      const int64_t at = row * width + column;
      Stored<T, N> values[kGradRows];
      for (int r = 0; r < kGradRows; ++r)
        values[r] = Stored<T, N>::load(typed<T>(f.values) + at + (r < rows ? r * width : 0));
      Pack<N> gradient[K];
      for (int k = 0; k < K; ++k) {
        gradient[k] = Pack<N>::load(gradients + k * width + column);
        pooled_dots[k] += gradient[k].dot(Pack<N>::load(pooled + k * width + column));
      }
#pragma unroll
      for (int r = 0; r < kGradRows; ++r) {
        if (r > 0 && r >= rows) break;  // Or nvcc puts the loads after the first test.
        T* out = typed<T>(op.value_gradient) + at + r * width;
        Pack<N> result = first > 0 ? Pack<N>::load(out) : Pack<N>{};
        for (int k = 0; k < K; ++k) {
          own[r][k] += gradient[k].dot(Pack<N>::of(values[r]));
          for (int j = 0; j < N; ++j) result[j] += weights[r][k] * gradient[k][j];
        }
        result.store(out);
      }
    }
    float own_dot = 0, pooled_dot = 0;
    for (int k = 0; k < K; ++k) {
      if (const float dot = warp.sum(pooled_dots[k]); lane % K == k) pooled_dot = dot;
      for (int r = 0; r < kGradRows; ++r) {
        if (const float dot = warp.sum(own[r][k]); lane == r * K + k) own_dot = dot;
      }
    }
    if (lane < rows * K)
      typed<float>(op.score_gradient)[score_at] = sums.score_gradient(f.pooling, score, own_dot, pooled_dot);
  }
}

}  // namespace

void execute(const op::AttentionPool& op, const Context& context) {
  with_packs(op.values.type, {op.width}, {op.values}, [&]<class T, int N>() {
    const math::BagRows& bags = op.bags;
    // The longest bag gets the share of the GPU that it has of the rows.
    const int64_t share = math::ceil_div(kPoolWaves * context.processors * bags.longest, bags.total_rows);
    const ColumnSplit split(bags.longest, op.width, N, std::min(share, math::ceil_div(bags.longest, kLeastRun)));
    const int64_t outputs = bags.count * op.branches, slots = outputs * split.runs;
    float* partials = context.scratch(slots * (op.width + sizeof(Sums) / sizeof(float)));
    auto* sums = reinterpret_cast<Sums*>(partials + slots * op.width);
    with_branch_groups(op.branches, [&]<int K>(int first) {
      launch(pool_runs_kernel<T, N, K>, dim3(bags.count * split.runs, split.groups), kThreads,
             ColumnSplit::shared_bytes(N), context, op, first, split, partials, sums);
    });
    launch(pool_finish_kernel, dim3(finish_blocks(op.width), std::min(outputs, kMostFinishRows)), kThreads,
           kFinishShared, context, op, split.runs, partials, sums);
  });
}

void execute(const op::AttentionPoolGrad& op, const Context& context) {
  const op::AttentionPool& f = op.forward;
  with_packs(
      f.values.type, {f.width}, {f.values, f.pooled, op.pooled_gradient, op.value_gradient}, [&]<class T, int N>() {
        const int blocks_a_bag =
            blocks_for(math::ceil_div(f.bags.longest, kGradRows) * kWarp, context, kPoolGradWaves<T>);
        with_branch_groups(f.branches, [&]<int K>(int first) {
          launch(pool_grad_kernel<T, N, K>, f.bags.count * blocks_a_bag, kThreads, 0, context, op, first, blocks_a_bag);
        });
      });
}

}  // namespace milgrad::cuda
