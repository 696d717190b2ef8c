// scores[i] = bias + Σ_j weight[j] · tanh(gates[i, j]) · σ(gates[i, width + j]). There is little arithmetic for each
// byte, so the best that a kernel can do is to read the gates once, at the memory's full speed.
#include "milgrad/bench/ladders/cuda/rung.cuh"

namespace milgrad::ladders {
namespace {

// 1. As a framework would: a kernel for each operation. Every intermediate goes out to memory and comes back, and
// six times the gates' size is moved.
Tensors gates_by_general_ops(const Tensors& x) {
  const int64_t width = x[1].dim(1);
  const Tensor gated = tanh(slice(x[0], 1, 0, width)) * sigmoid(slice(x[0], 1, width, width));
  return {linear(gated, x[1], x[2])};
}

struct Gates {
  const float *gates, *weight, *bias;
  float* scores;
  int64_t rows, width;

  __device__ float term(int64_t row, int64_t j) const {
    const float* both = gates + 2 * row * width;
    return weight[j] * tanhf(both[j]) / (1 + expf(-both[width + j]));
  }
};

// 2. Fuse them, with a thread a row. The gates are read once, but the lanes of a warp read addresses a row apart, so
// each load touches 32 cache lines.
__global__ void gates_by_threads(Gates g) {
  const int64_t row = grid_thread();
  if (row >= g.rows) return;
  float sum = *g.bias;
  for (int64_t j = 0; j < g.width; ++j) sum += g.term(row, j);
  g.scores[row] = sum;
}

// 3. A warp a row. Its lanes read neighbours, which is one cache line a load, and add up by shuffles. There are also
// 32 times the threads to hide the memory's latency.
__global__ void gates_by_warps(Gates g) {
  const Warp warp;
  const int64_t row = grid_thread() / kWarp;
  if (row >= g.rows) return;
  float sum = 0;
  for (int64_t j = warp.rank(); j < g.width; j += kWarp) sum += g.term(row, j);
  sum = warp.sum(sum);
  if (warp.rank() == 0) g.scores[row] = sum + *g.bias;
}

// 4. kernels/cuda/gated_attention.cu loads 16 bytes a lane, and gets both functions from two hardware exponentials and
// one reciprocal. It also applies dropout, serves several branches, and reads 16-bit gates.
Tensors shipped_gates(const Tensors& x) { return {gated_attention(x[0], x[1], x[2])}; }

Rung gates_rung(const char* name, void (*kernel)(Gates), int threads_a_row) {
  return {name, [=](const Tensors& x) {
            const Tensor scores = empty_beside(x[0], {x[0].dim(0), 1});
            launch_threads(kernel, scores.size() * threads_a_row, scores,
                           Gates{floats(x[0]), floats(x[1]), floats(x[2]), floats(scores), x[0].dim(0), x[1].dim(1)});
            return Tensors{scores};
          }};
}

}  // namespace

Ladder gated_attention_ladder(int64_t rows, int64_t width) {
  return {sized("gated attention", {rows, width}),
          {{{rows, 2 * width}, CaseInput::kReal, 4}, {{1, width}}, {{1}}},
          42.0 * rows * width,
          8.0 * rows * width,
          {{"a kernel an operation", gates_by_general_ops},
           gates_rung("fused, a thread a row", gates_by_threads, 1),
           gates_rung("a warp a row", gates_by_warps, kWarp),
           {"shipped", shipped_gates}}};
}

}  // namespace milgrad::ladders
