#pragma once

// Sums down the columns of a tall matrix, in a fixed order and so without atomics. Each block sums a run of rows into
// its own row of partial sums, and a second small kernel adds those up.
#include "milgrad/kernels/cuda/packs.cuh"

namespace milgrad::cuda {

enum class Partial { kWrite, kAdd };

// How a matrix is shared out. blockIdx.x picks the run of rows and blockIdx.y the columns. In a block, `across` threads
// lie side by side, each with a pack of N columns.
struct ColumnSplit {
  int64_t rows, columns, run;
  int across, runs, groups;

  ColumnSplit(int64_t height, int64_t width, int pack, int most_blocks) : rows(height), columns(width) {
    across = std::min<int64_t>(std::bit_ceil<uint64_t>(width / pack), kThreads);
    groups = math::ceil_div(width / pack, across);
    run = math::round_up(math::ceil_div(rows, std::max(1, most_blocks / groups)), kThreads / across);
    runs = math::ceil_div(rows, run);
  }

  dim3 grid() const { return dim3(runs, groups); }
  static size_t shared_bytes(int pack) { return sizeof(float) * kThreads * pack; }

  template <int N>
  __device__ int64_t column() const {
    return (static_cast<int64_t>(blockIdx.y) * across + threadIdx.x % across) * N;
  }
  __device__ int row_step() const { return kThreads / across; }
  __device__ int64_t first_row(int index) const { return index * run + threadIdx.x / across; }
  __device__ int64_t end_row(int index) const { return math::min(rows, (index + 1) * run); }

  // Adds the packs of the threads that share columns, and writes the result at `out` + column. All threads must call.
  template <int N, Partial kPartial = Partial::kWrite>
  __device__ void write_partial(const Pack<N>& sums, float* out) const {
    float* shared = shared_memory<float>();
    __syncthreads();  // The last call may still be reading.
    shared_memory<Stored<float, N>>()[threadIdx.x] = sums.template as<float>();
    __syncthreads();
    const int width = across * N;
    for (int j = threadIdx.x; j < width; j += kThreads) {
      float total = 0;
      for (int at = j; at < kThreads * N; at += width) total += shared[at];
      const int64_t at = static_cast<int64_t>(blockIdx.y) * width + j;
      if (at < columns) out[at] = kPartial == Partial::kAdd ? out[at] + total : total;
    }
  }
};

// The second kernel has a block for each kFinishColumns columns, so that many threads share each column's few loads.
constexpr int kFinishColumns = 8;
constexpr size_t kFinishShared = sizeof(float) * kThreads;
inline int finish_blocks(int64_t columns) { return math::ceil_div(columns, kFinishColumns); }
__device__ inline int64_t finish_column() { return blockIdx.x * kFinishColumns + threadIdx.x % kFinishColumns; }

// The runs that this thread takes, of its column.
template <class Fetch, class Use>
__device__ void each_run(int runs, const Fetch& fetch, const Use& use) {
  constexpr int kAhead = 9;
  each_fetched<kAhead>(threadIdx.x / kFinishColumns, runs, kThreads / kFinishColumns, fetch, use);
}

// Adds up the threads that share a column. The result is whole where threadIdx.x < kFinishColumns.
__device__ inline float column_sum(float total) {
  for (int step = kWarp / 2; step >= kFinishColumns; step /= 2) total += __shfl_xor_sync(kAllLanes, total, step);
  float* shared = shared_memory<float>();
  __syncthreads();
  shared[threadIdx.x] = total;
  __syncthreads();
  for (int at = threadIdx.x + kWarp; threadIdx.x < kFinishColumns && at < kThreads; at += kWarp) total += shared[at];
  return total;
}

// Σ term(run) over the runs, for this thread's column.
template <class Term>
__device__ float finish_sum(int runs, bool active, const Term& term) {
  float total = 0;
  each_run(active ? runs : 0, term, [&](int64_t /*run*/, float value) { total += value; });
  return column_sum(total);
}

// Adds the totals of partials[runs, columns] to `first`, and those of the columns from `split` on to `second`.
void add_partials(const float* partials, int runs, int64_t columns, int64_t split, float* first, float* second,
                  const Context& context);

}  // namespace milgrad::cuda
