// Choosing tiles on the device, so that a step reads nothing back.
#include "milgrad/kernels/cuda/packs.cuh"

namespace milgrad::cuda {
namespace {

constexpr int kSelectThreads = 1024;
constexpr int kKeyBits = 64;
constexpr int kDigitBits = 11, kBins = 1 << kDigitBits;  // Two bins a thread.
constexpr int kSpare = 192;                              // How many more candidates than wanted are worth ranking.

struct Selection {
  int bins[kBins];
  uint64_t candidates[kSelectThreads];  // If there are more, they go to global memory.
  int warp_totals[kWarp];
  int digit, above, within, collected;
};

// Finds the highest bin at which the count from the top reaches `wanted`.
__device__ void choose_bin(Selection& shared, int wanted) {
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp, bin = kBins - 1 - 2 * threadIdx.x;
  const int upper = shared.bins[bin], lower = shared.bins[bin - 1];
  const int through = Warp().running_sum(upper + lower);
  if (lane == kWarp - 1) shared.warp_totals[warp] = through;
  __syncthreads();
  int before = lane < warp ? shared.warp_totals[lane] : 0;
  for (int step = kWarp / 2; step > 0; step /= 2) before += __shfl_xor_sync(kAllLanes, before, step);
  before += through - upper - lower;
  if (before < wanted && wanted <= before + upper + lower) {
    const bool first = wanted <= before + upper;
    shared.digit = first ? bin : bin - 1;
    shared.above = first ? before : before + upper;
    shared.within = first ? upper : lower;
  }
  __syncthreads();
}

// Block 0 takes the top and block 1 the bottom. Histograms of ever lower digits of the keys close in on a bound that
// leaves few candidates, usually in one or two passes. Each candidate then counts those that beat it.
__global__ void __launch_bounds__(kSelectThreads) top_k_kernel(op::TopK op, uint64_t* all_candidates) {
  Selection& shared = *shared_memory<Selection>();
  const bool bottom = blockIdx.x == 1;
  const int wanted = bottom ? op.bottom : op.top, rows = op.rows;
  if (wanted == 0) return;
  const auto key_of = [&](int row) {
    return math::rank_key(typed<float>(op.scores)[row * op.stride], row) ^ (bottom ? ~0ULL : 0);
  };
  uint64_t bound = 0, settled = 0;  // The digits of the bound so far, and their mask.
  int above = 0;
  for (int shift = kKeyBits, within = rows; above + within > wanted + kSpare;) {
    shift = math::max(shift - kDigitBits, 0);
    shared.bins[threadIdx.x] = 0;
    shared.bins[threadIdx.x + kSelectThreads] = 0;
    __syncthreads();
#pragma unroll 8
    for (int row = threadIdx.x; row < rows; row += kSelectThreads) {
      const uint64_t key = key_of(row);
      if ((key & settled) == bound) atomicAdd(&shared.bins[(key >> shift) % kBins], 1);
    }
    __syncthreads();
    choose_bin(shared, wanted - above);
    bound |= static_cast<uint64_t>(shared.digit) << shift;
    settled |= static_cast<uint64_t>(kBins - 1) << shift;
    above += shared.above;
    within = shared.within;
  }
  if (threadIdx.x == 0) shared.collected = 0;
  __syncthreads();
  uint64_t* candidates =
      wanted + kSpare <= kSelectThreads ? shared.candidates : all_candidates + (bottom ? op.top + kSpare : 0);
#pragma unroll 8
  for (int row = threadIdx.x; row < rows; row += kSelectThreads) {
    const uint64_t key = key_of(row);
    if (key >= bound) candidates[atomicAdd(&shared.collected, 1)] = key;
  }
  __syncthreads();
  const int count = shared.collected;
  for (int i = threadIdx.x; i < count; i += kSelectThreads) {
    const uint64_t key = candidates[i];
    int rank = 0;
    for (int other = 0; other < count; ++other) rank += candidates[other] > key ? 1 : 0;
    if (rank < wanted)
      typed<int32_t>(op.indices)[(bottom ? op.top : 0) + rank] = static_cast<uint32_t>(bottom ? key : ~key);
  }
}

__global__ void sample_kernel(op::Sample op) {
  for (int64_t i = grid_thread(); i < op.count; i += grid_threads()) {
    typed<int32_t>(op.drawn)[i] = typed<int32_t>(op.items)[math::permute(op.stream.key(), i, op.size)];
  }
}

// A block an index, in both directions.
template <class T>
__global__ void gather_kernel(op::Gather op) {
  const int64_t row = typed<int32_t>(op.indices)[blockIdx.x];
  const bool valid = row >= 0 && row < op.table_rows;
  for (int64_t j = threadIdx.x; j < op.columns; j += blockDim.x) {
    typed<float>(op.picked)[blockIdx.x * op.columns + j] =
        valid ? static_cast<float>(typed<T>(op.table)[row * op.columns + j]) : NAN;
  }
}

// The first block with an index adds all of its repeats, in order. Atomics would make the sum differ from run to run.
template <class T>
__global__ void scatter_kernel(op::Gather op) {
  const int32_t* indices = typed<int32_t>(op.indices);
  const int own = blockIdx.x, count = op.count;
  const int64_t row = indices[own];
  if (row < 0 || row >= op.table_rows) return;
  bool earlier = false, later = false;
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    earlier |= indices[i] == row && i < own;
    later |= indices[i] == row && i > own;
  }
  if (__syncthreads_or(earlier) != 0) return;
  const int end = __syncthreads_or(later) != 0 ? count : own + 1;
  for (int64_t j = threadIdx.x; j < op.columns; j += blockDim.x) {
    T& entry = typed<T>(op.table)[row * op.columns + j];
    float sum = static_cast<float>(entry) + typed<float>(op.picked)[own * op.columns + j];
    for (int i = own + 1; i < end; ++i) sum += indices[i] == row ? typed<float>(op.picked)[i * op.columns + j] : 0;
    entry = static_cast<T>(sum);
  }
}

}  // namespace

void execute(const op::TopK& op, const Context& context) {
  auto* candidates = reinterpret_cast<uint64_t*>(context.scratch(2 * (op.top + op.bottom + 2 * kSpare)));
  launch(top_k_kernel, 2, kSelectThreads, sizeof(Selection), context, op, candidates);
}

void execute(const op::Sample& op, const Context& context) {
  launch(sample_kernel, blocks_for(op.count, context), kThreads, 0, context, op);
}

void execute(const op::Gather& op, const Context& context) {
  constexpr int64_t kMostGatherThreads = 512;
  const int threads = std::min(math::round_up(op.columns, kWarp), kMostGatherThreads);
  with_type(op.table.type, [&]<class T>() {
    launch(op.scatter ? scatter_kernel<T> : gather_kernel<T>, op.count, threads, 0, context, op);
  });
}

}  // namespace milgrad::cuda
