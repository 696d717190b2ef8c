#include "milgrad/kernels/cuda/packs.cuh"

namespace milgrad::cuda {
namespace {

constexpr int kMostThreads = 1024;
constexpr int64_t kLongReduction = 4096;  // Past this length, a block has the most threads.
constexpr int64_t kSectorFloats = 8;      // Memory is read 32 bytes at a time.
// A product is thin if it has this few multiplications. Its depth says what team takes an output.
constexpr int64_t kThinProduct = 1 << 23, kThreadDepth = 128, kWarpDepth = 4096;

template <class T, int N>
__global__ void fill_kernel(T* out, int64_t count, float value) {
  Pack<N> pack;
  for (int j = 0; j < N; ++j) pack[j] = value;
  for (int64_t i = grid_thread() * N; i < count; i += grid_threads() * N) pack.store(out + i);
}

// int32 is moved as float, whose bits a load and a store leave alone.
template <class In, class Out, int N>
__global__ void copy_kernel(op::Copy op) {
  for (int64_t i = grid_thread() * N; i < op.rows * op.columns; i += grid_threads() * N) {
    const int64_t row = op.rows == 1 ? 0 : i / op.columns, column = i - row * op.columns;
    Out* out = typed<Out>(op.out) + row * op.out_stride + column;
    Pack<N> pack = Pack<N>::load(typed<In>(op.in) + row * op.in_stride + column);
    if (op.accumulate) {
      const Pack<N> old = Pack<N>::load(out);
      for (int j = 0; j < N; ++j) pack[j] += old[j];
    }
    pack.store(out);
  }
}

__global__ void elementwise_kernel(op::Elementwise op, float constant) {
  for (int64_t i = grid_thread(); i < op.count; i += grid_threads()) {
    const float b = op.b.data != nullptr ? typed<float>(op.b)[op.b_index(i)] : constant;
    const float gradient = op.gradient.data != nullptr ? typed<float>(op.gradient)[i] : 1;
    const float result = math::evaluate(op.formula, op.part, typed<float>(op.a)[op.a_index(i)], b);
    typed<float>(op.out)[i] = math::chain(result, gradient);
  }
}

template <class In>
__global__ void rearrange_kernel(op::Rearrange op) {
  for (int64_t i = grid_thread(); i < op.count; i += grid_threads()) {
    typed<float>(op.out)[i] = static_cast<float>(typed<In>(op.in)[op.index(i)]);
  }
}

// A warp a line, which it takes 32 values at a time.
__global__ void cumsum_kernel(op::Cumsum op) {
  const Warp warp;
  for (int64_t line = grid_thread() / kWarp; line < op.outer * op.inner; line += grid_threads() / kWarp) {
    const int64_t first = line / op.inner * op.length * op.inner + line % op.inner;
    float before = 0;
    for (int64_t start = 0; start < op.length; start += kWarp) {
      const int64_t k = start + warp.rank();
      const int64_t at = first + (op.direction == math::Direction::kForward ? k : op.length - 1 - k) * op.inner;
      const float total = before + warp.running_sum(k < op.length ? typed<float>(op.in)[at] : 0);
      if (k < op.length) typed<float>(op.out)[at] = total;
      before = __shfl_sync(kAllLanes, total, kWarp - 1);
    }
  }
}

// `across` outputs lie side by side in a block, so that loads coalesce, and its other threads split their length.
__global__ void __launch_bounds__(kMostThreads) reduce_kernel(op::Reduce op, int across) {
  float* shared = shared_memory<float>();
  const int64_t output = static_cast<int64_t>(blockIdx.x) * across + threadIdx.x % across;
  const bool active = output < op.outer * op.inner;
  const float* in = typed<float>(op.in) + output / op.inner * op.length * op.inner + output % op.inner;
  auto result = math::reduce_start<float>(op.reduction);
  for (int64_t k = threadIdx.x / across; active && k < op.length; k += blockDim.x / across) {
    result = math::reduce_step(op.reduction, result, in[k * op.inner]);
  }
  for (int half = blockDim.x / 2; half >= across; half /= 2) {
    const int thread = threadIdx.x;
    if (thread >= half && thread < 2 * half) shared[thread] = result;
    __syncthreads();
    if (thread < half) result = math::reduce_step(op.reduction, result, shared[thread + half]);
  }
  if (active && static_cast<int>(threadIdx.x) < across) typed<float>(op.out)[output] = result;
}

// A team for each output.
template <class Team>
__global__ void thin_matmul_kernel(op::Matmul op) {
  const Team team;
  const int m = op.m, n = op.n, depth = op.k;
  for (int output = grid_thread() / Team::kSize; output < m * n; output += grid_threads() / Team::kSize) {
    const int64_t i = output / n, j = output % n;
    const float* a = typed<float>(op.a) + (op.transpose_a ? i : i * depth);
    const float* b = typed<float>(op.b) + (op.transpose_b ? j * depth : j);
    const int a_step = op.transpose_a ? m : 1, b_step = op.transpose_b ? 1 : n;
    float sum = 0;
#pragma unroll 16
    for (int k = team.rank(); k < depth; k += Team::kSize) sum += a[k * a_step] * b[k * b_step];
    sum = team.sum(sum) + (op.bias.data != nullptr ? typed<float>(op.bias)[j] : 0);
    float& out = typed<float>(op.c)[output];
    if (team.rank() == 0) out = op.relu ? math::max(sum, 0.0F) : sum + (op.accumulate ? out : 0);
  }
}

// A block a row, in both directions.
__global__ void row_dots_kernel(op::RowDots op) {
  const int64_t first = blockIdx.x * op.columns;
  float sum = threadIdx.x == 0 ? typed<float>(op.bias)[blockIdx.x] : 0;
  each_fetched<2>(
      first + threadIdx.x, first + op.columns, kThreads,
      [&](int64_t at) { return typed<float>(op.x)[at] * typed<float>(op.weight)[at]; },
      [&](int64_t /*at*/, float product) { sum += product; });
  sum = Block().sum(sum);
  if (threadIdx.x == 0) typed<float>(op.out)[blockIdx.x] = sum;
}

__global__ void row_dots_grad_kernel(op::RowDotsGrad op) {
  const op::RowDots& f = op.forward;
  const float gradient = typed<float>(op.gradient)[blockIdx.x];
  for (int64_t at = blockIdx.x * f.columns + threadIdx.x; at < (blockIdx.x + 1) * f.columns; at += blockDim.x) {
    const float weight = typed<float>(f.weight)[at];
    typed<float>(op.weight_gradient)[at] += gradient * typed<float>(f.x)[at];
    typed<float>(op.x_gradient)[at] = gradient * weight;
  }
  if (threadIdx.x == 0) typed<float>(op.bias_gradient)[blockIdx.x] += gradient;
}

}  // namespace

void execute(const op::RowDots& op, const Context& context) {
  launch(row_dots_kernel, op.rows, kThreads, Block::kSharedBytes, context, op);
}

void execute(const op::RowDotsGrad& op, const Context& context) {
  launch(row_dots_grad_kernel, op.forward.rows, 2 * kThreads, 0, context, op);
}

void execute(const op::Fill& op, const Context& context) {
  with_packs(op.out.type, {op.count}, {op.out}, [&]<class T, int N>() {
    launch(fill_kernel<T, N>, blocks_for(op.count / N, context), kThreads, 0, context, op.out.as<T>(), op.count,
           static_cast<float>(op.value));
  });
}

void execute(const op::Copy& op, const Context& context) {
  with_packs(op.in.type, {op.columns, op.in_stride, op.out_stride}, {op.in, op.out}, [&]<class In, int N>() {
    with_type(op.out.type, [&]<class Out>() {
      launch(copy_kernel<In, Out, N>, blocks_for(op.rows * op.columns / N, context), kThreads, 0, context, op);
    });
  });
}

void execute(const op::Elementwise& op, const Context& context) {
  launch(elementwise_kernel, blocks_for(op.count, context), kThreads, 0, context, op, static_cast<float>(op.constant));
}

void execute(const op::Rearrange& op, const Context& context) {
  const auto kernel = op.in.type == DType::kI32 ? rearrange_kernel<int32_t> : rearrange_kernel<float>;
  launch(kernel, blocks_for(op.count, context), kThreads, 0, context, op);
}

void execute(const op::Cumsum& op, const Context& context) {
  launch(cumsum_kernel, blocks_for(op.outer * op.inner * kWarp, context), kThreads, 0, context, op);
}

void execute(const op::Reduce& op, const Context& context) {
  const int threads = op.length > kLongReduction ? kMostThreads : kThreads;
  const int sharing = std::min<int64_t>(std::bit_ceil<uint64_t>(op.length), threads);
  const int across =
      std::max<int64_t>(threads / sharing, std::min<int64_t>(std::bit_floor<uint64_t>(op.inner), kSectorFloats));
  launch(reduce_kernel, math::ceil_div(op.outer * op.inner, across), threads, threads * sizeof(float), context, op,
         across);
}

bool multiply_thin(const op::Matmul& op, const Context& context) {
  if (op.a.type != DType::kF32 || op.m * op.n * op.k > kThinProduct) return false;
  if (op.k <= kThreadDepth) {
    launch(thin_matmul_kernel<math::Solo>, blocks_for(op.m * op.n, context), kThreads, 0, context, op);
  } else if (!op.transpose_a && op.transpose_b && op.k <= kWarpDepth) {
    launch(thin_matmul_kernel<Warp>, blocks_for(op.m * op.n * kWarp, context), kThreads, 0, context, op);
  } else {
    return false;
  }
  return true;
}

}  // namespace milgrad::cuda
