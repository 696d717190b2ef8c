// Both kernels read the gates once and keep nothing else of their size: the backward pass computes them again.
#include "milgrad/kernels/cuda/columns.cuh"

namespace milgrad::cuda {
namespace {

constexpr int kGateWaves = 5, kGateGradWaves = 2;

// A warp a row, for the K branches from `first` on.
template <class T, int N, int K>
__global__ void gated_attention_kernel(op::GatedAttention op, int first) {
  const Warp warp;
  const auto mask = op.dropout.mask<float>();
  const int width = op.width;
  for (int64_t row = grid_thread() / kWarp; row < op.rows; row += grid_threads() / kWarp) {
    const T* gates = typed<T>(op.gates) + 2 * row * width;
    float scores[K] = {};
    for (int column = warp.rank() * N; column < width; column += kWarp * N) {
      Pack<N> gated = Pack<N>::load(gates + column);
      const Pack<N> b = Pack<N>::load(gates + width + column);
      const uint32_t element = row * width + column;
      for (int j = 0; j < N; ++j) gated[j] = math::gate(gated[j], b[j]).value * mask(element + j);
      for (int k = 0; k < K; ++k) {
        const Pack<N> weight = Pack<N>::load(typed<float>(op.weight) + (first + k) * width + column);
        for (int j = 0; j < N; ++j) scores[k] += gated[j] * weight[j];
      }
    }
    for (int k = 0; k < K; ++k) {
      const float score = warp.sum(scores[k]) + typed<float>(op.bias)[first + k];
      if (warp.rank() == 0) typed<float>(op.scores)[row * op.branches + first + k] = score;
    }
  }
}

// A thread keeps its columns and goes down the rows, so its weights and their gradients stay in registers. The launch
// for the first branches writes the gates' gradient, and takes any further branches' weights from memory to do so.
template <class T, int N, int K>
__global__ void __launch_bounds__(kThreads, kGateGradWaves)
    gated_attention_grad_kernel(op::GatedAttentionGrad op, int first, ColumnSplit split, float* partials) {
  const op::GatedAttention& f = op.forward;
  const auto mask = f.dropout.mask<float>();
  const int width = f.width, branches = f.branches, column = split.column<N>();
  const int64_t end = column < width ? split.end_row(blockIdx.x) : 0;
  Pack<N> weights[K] = {}, weight_sums[K] = {};
  for (int k = 0; k < K && column < width; ++k)
    weights[k] = Pack<N>::load(typed<float>(f.weight) + (first + k) * width + column);
  for (int64_t row = split.first_row(blockIdx.x); row < end; row += split.row_step()) {
    const int64_t at = 2 * row * width + column;
    Pack<N> a = Pack<N>::load(typed<T>(f.gates) + at), b = Pack<N>::load(typed<T>(f.gates) + at + width), further{};
    const float* row_gradients = typed<float>(op.score_gradient) + row * branches;
    float gradients[K];
    for (int k = 0; k < K; ++k) gradients[k] = row_gradients[first + k];
    for (int k = K; first == 0 && k < branches; ++k) {
      const Pack<N> weight = Pack<N>::load(typed<float>(f.weight) + k * width + column);
      for (int j = 0; j < N; ++j) further[j] += row_gradients[k] * weight[j];
    }
    const uint32_t element = row * width + column;
    for (int j = 0; j < N; ++j) {
      const math::Gate<float> gate = math::gate(a[j], b[j]);
      const float kept = mask(element + j);
      float upstream = further[j];
      for (int k = 0; k < K; ++k) {
        upstream += gradients[k] * weights[k][j];
        weight_sums[k][j] += gradients[k] * (gate.value * kept);
      }
      a[j] = upstream * kept * gate.slope_a;
      b[j] = upstream * kept * gate.slope_b;
    }
    if (first > 0) continue;
    a.store(typed<T>(op.gate_gradient) + at);
    b.store(typed<T>(op.gate_gradient) + at + width);
  }
  float* out = partials + blockIdx.x * branches * (width + 1);
  for (int k = 0; k < K; ++k) split.write_partial(weight_sums[k], out + (first + k) * width);

  if (blockIdx.y > 0 || threadIdx.x >= K * kWarp) return;
  const Warp warp;
  const int branch = first + threadIdx.x / kWarp;
  float bias_sum = 0;
  for (int64_t row = blockIdx.x * split.run + warp.rank(); row < split.end_row(blockIdx.x); row += kWarp) {
    bias_sum += typed<float>(op.score_gradient)[row * branches + branch];
  }
  bias_sum = warp.sum(bias_sum);
  if (warp.rank() == 0) out[branches * width + branch] = bias_sum;
}

}  // namespace

void execute(const op::GatedAttention& op, const Context& context) {
  with_packs(op.gates.type, {op.width}, {op.gates, op.weight}, [&]<class T, int N>() {
    with_branch_groups(op.branches, [&]<int K>(int first) {
      launch(gated_attention_kernel<T, N, K>, blocks_for(op.rows * kWarp, context, kGateWaves), kThreads, 0, context,
             op, first);
    });
  });
}

void execute(const op::GatedAttentionGrad& op, const Context& context) {
  const op::GatedAttention& f = op.forward;
  with_packs(f.gates.type, {f.width}, {f.gates, f.weight, op.gate_gradient}, [&]<class T, int N>() {
    const ColumnSplit split(f.rows, f.width, N, kGateGradWaves * context.processors);
    const int64_t weights = f.branches * f.width;
    float* partials = context.scratch(split.runs * (weights + f.branches));
    with_branch_groups(f.branches, [&]<int K>(int first) {
      launch(gated_attention_grad_kernel<T, N, K>, split.grid(), kThreads, ColumnSplit::shared_bytes(N), context, op,
             first, split, partials);
    });
    add_partials(partials, split.runs, weights + f.branches, weights, op.weight_gradient.as<float>(),
                 op.bias_gradient.as<float>(), context);
  });
}

}  // namespace milgrad::cuda
