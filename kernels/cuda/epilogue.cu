#include "milgrad/kernels/cuda/columns.cuh"

namespace milgrad::cuda {
namespace {

constexpr int kEpilogueWaves = 8, kEpilogueGradWaves = 2;
constexpr int64_t kOneBlockValues = 8192;  // Up to this many, one block is quicker than two launches.
template <class T>
constexpr int kGradientRowsAhead = 10 / sizeof(T);  // About the same number of registers for each type.

template <class T, int N>
__global__ void epilogue_kernel(Epilogue op) {
  const auto mask = op.dropout.mask<float>();
  for (int64_t i = grid_thread() * N; i < op.count; i += grid_threads() * N) {
    Pack<N> pack = Pack<N>::load(typed<T>(op.in) + i);
    const Pack<N> residual = op.residual.data != nullptr ? Pack<N>::load(typed<T>(op.residual) + i) : Pack<N>{};
    const Pack<N> bias = op.bias.data != nullptr ? Pack<N>::load(typed<T>(op.bias) + i % op.columns) : Pack<N>{};
    for (int j = 0; j < N; ++j) {
      const float sum = pack[j] + residual[j] + bias[j];
      pack[j] = (op.relu ? math::max(sum, 0.0F) : sum) * mask(static_cast<uint32_t>(i) + j);
    }
    pack.store(typed<T>(op.out) + i);
  }
}

// It goes backwards, since the end of what was just written is still in cache, and the next layer starts at the front.
template <class T, int N>
__global__ void watch_kernel(const T* values, int64_t count, float* overflow_flag) {
  float zero = 0;
#pragma unroll 4
  for (int64_t i = count - (grid_thread() + 1) * N; i >= 0; i -= grid_threads() * N) {
    const Pack<N> pack = Pack<N>::load(values + i);
    for (int j = 0; j < N; ++j) zero += pack[j] * 0;  // NaN for an infinity too.
  }
  if (zero != 0) *overflow_flag = NAN;
}

// With one run of rows there is nothing to add up, and `partials` is null.
template <class T, int N>
__global__ void epilogue_grad_kernel(op::EpilogueGrad op, ColumnSplit split, float* partials) {
  const int64_t column = split.column<N>(), end = column < op.columns ? split.end_row(blockIdx.x) : 0;
  const auto scale = static_cast<float>(op.scale);
  T* __restrict__ gradient = typed<T>(op.gradient) + column;
  const T* __restrict__ output = typed<T>(op.output);
  Pack<N> sums{};
  each_fetched<kGradientRowsAhead<T>>(
      split.first_row(blockIdx.x), end, split.row_step(),
      [&](int64_t row) {
        return std::pair(Stored<T, N>::load(gradient + row * op.columns),
                         output != nullptr ? Stored<T, N>::load(output + row * op.columns + column) : Stored<T, N>{});
      },
      [&](int64_t row, const auto& fetched) {
        Pack<N> pack = Pack<N>::of(fetched.first);
        const Pack<N> outputs = Pack<N>::of(fetched.second);
        for (int j = 0; j < N; ++j) {
          const float slope = outputs[j] > 0 ? scale : 0;
          pack[j] *= output != nullptr ? slope : 1;
          sums[j] += pack[j];
        }
        if (output != nullptr) pack.store(gradient + row * op.columns);
      });
  if (op.bias_gradient.data == nullptr) return;
  if (partials != nullptr) return split.write_partial(sums, partials + blockIdx.x * op.columns);
  split.write_partial<N, Partial::kAdd>(sums, typed<float>(op.bias_gradient));
}

__global__ void add_partials_kernel(const float* partials, int runs, int64_t columns, int64_t split, float* first,
                                    float* second) {
  const int64_t column = finish_column();
  const float total = finish_sum(runs, column < columns, [&](int run) { return partials[run * columns + column]; });
  if (threadIdx.x >= kFinishColumns || column >= columns) return;
  if (column < split) {
    first[column] += total;
  } else {
    second[column - split] += total;
  }
}

}  // namespace

void add_partials(const float* partials, int runs, int64_t columns, int64_t split, float* first, float* second,
                  const Context& context) {
  launch(add_partials_kernel, finish_blocks(columns), kThreads, kFinishShared, context, partials, runs, columns, split,
         first, second);
}

void execute(const Epilogue& op, const Context& context) {
  with_packs(op.in.type, {op.columns}, {op.in, op.out, op.residual, op.bias}, [&]<class T, int N>() {
    launch(epilogue_kernel<T, N>, blocks_for(op.count / N, context, kEpilogueWaves), kThreads, 0, context, op);
  });
}

void watch(Buffer values, int64_t count, float* overflow_flag, const Context& context) {
  with_packs(values.type, {count}, {values}, [&]<class T, int N>() {
    launch(watch_kernel<T, N>, blocks_for(count / N, context, kEpilogueWaves), kThreads, 0, context, values.as<T>(),
           count, overflow_flag);
  });
}

void execute(const op::Drop& op, const Context& context) {
  execute(Epilogue{.in = op.in, .out = op.out, .count = op.count, .columns = op.count, .dropout = op.dropout}, context);
}

void execute(const op::EpilogueGrad& op, const Context& context) {
  with_packs(op.gradient.type, {op.columns}, {op.gradient, op.output}, [&]<class T, int N>() {
    const int most_blocks = op.rows * op.columns <= kOneBlockValues ? 1 : kEpilogueGradWaves * context.processors;
    const ColumnSplit split(op.rows, op.columns, N, most_blocks);
    float* partials = op.bias_gradient && split.runs > 1 ? context.scratch(split.runs * op.columns) : nullptr;
    launch(epilogue_grad_kernel<T, N>, split.grid(), kThreads, ColumnSplit::shared_bytes(N), context, op, split,
           partials);
    if (partials == nullptr) return;
    add_partials(partials, split.runs, op.columns, op.columns, op.bias_gradient.as<float>(), nullptr, context);
  });
}

}  // namespace milgrad::cuda
