#include "milgrad/kernels/cuda/packs.cuh"

namespace milgrad::cuda {
namespace {

// A warp a row. It reads the row from memory once, and twice more from the first-level cache.
template <class T, int N>
__global__ void layer_norm_kernel(op::LayerNorm op) {
  const Warp warp;
  const int width = op.width;
  for (int64_t row = grid_thread() / kWarp; row < op.rows; row += grid_threads() / kWarp) {
    float* x = typed<float>(op.x) + row * width;
    float sum = 0, squares = 0;
#pragma unroll 4
    for (int column = warp.rank() * N; column < width; column += kWarp * N) {
      Pack<N> pack = Pack<N>::load(x + column);
      const Pack<N> addend =
          op.addend.data != nullptr ? Pack<N>::load(typed<T>(op.addend) + row * width + column) : Pack<N>{};
      for (int j = 0; j < N; ++j) sum += pack[j] += addend[j];
      if (op.addend.data != nullptr) pack.store(x + column);
    }
    const float mean = warp.sum(sum) / static_cast<float>(width);
    for (int column = warp.rank() * N; column < width; column += kWarp * N) {
      const Pack<N> pack = Pack<N>::load(x + column);
      for (int j = 0; j < N; ++j) squares += (pack[j] - mean) * (pack[j] - mean);
    }
    const float inverse = 1 / std::sqrt(warp.sum(squares) / static_cast<float>(width) + static_cast<float>(op.epsilon));
    for (int column = warp.rank() * N; column < width; column += kWarp * N) {
      Pack<N> pack = Pack<N>::load(x + column);
      const Pack<N> gain = Pack<N>::load(typed<float>(op.gain) + column),
                    bias = Pack<N>::load(typed<float>(op.bias) + column);
      for (int j = 0; j < N; ++j) pack[j] = (pack[j] - mean) * inverse * gain[j] + bias[j];
      pack.store(typed<T>(op.y) + row * width + column);
    }
  }
}

template <class T, int N>
__global__ void activate_kernel(op::Activate op) {
  for (int64_t i = grid_thread() * N; i < op.rows * op.width; i += grid_threads() * N) {
    Pack<N> pack;
    if (op.kind == math::Nonlinearity::kGelu) {
      pack = Pack<N>::load(typed<T>(op.x) + i);
      for (int j = 0; j < N; ++j) pack[j] = math::gelu(pack[j]);
    } else {
      const T* gates = typed<T>(op.x) + i + i / op.width * op.width;
      const Pack<N> gate = Pack<N>::load(gates), value = Pack<N>::load(gates + op.width);
      for (int j = 0; j < N; ++j) pack[j] = math::swiglu(gate[j], value[j]);
    }
    pack.store(typed<T>(op.y) + i);
  }
}

// For what cuDNN lacks, which is strict float32. A warp takes one query of one head, with a running softmax.
template <class T>
__global__ void self_attention_kernel(op::SelfAttention op) {
  constexpr int kParts = op::SelfAttention::kMaxHeadSize / kWarp;
  const Warp warp;
  const int size = op.head_size;
  const int64_t width = op.heads * size;
  for (int64_t task = grid_thread() / kWarp; task < op.images * op.heads * op.tokens; task += grid_threads() / kWarp) {
    const int64_t first = task / op.tokens / op.heads * op.tokens,
                  column = task / op.tokens % op.heads * size + warp.rank();
    const int64_t row = first + task % op.tokens;
    const auto read = [&](int64_t token, int which, int part) {
      return warp.rank() + part * kWarp < size
                 ? static_cast<float>(typed<T>(op.qkv)[(token * 3 + which) * width + column + part * kWarp])
                 : 0;
    };
    float query[kParts], mixed[kParts] = {}, top = -INFINITY, total = 0;
    for (int p = 0; p < kParts; ++p) query[p] = read(row, 0, p) / std::sqrt(static_cast<float>(size));
    for (int64_t token = first; token < first + op.tokens; ++token) {
      float score = 0;
      for (int p = 0; p < kParts; ++p) score += query[p] * read(token, 1, p);
      score = warp.sum(score);
      const float new_top = fmaxf(top, score), kept = math::exp(top - new_top), weight = math::exp(score - new_top);
      for (int p = 0; p < kParts; ++p) mixed[p] = mixed[p] * kept + weight * read(token, 2, p);
      total = total * kept + weight, top = new_top;
    }
    for (int p = 0; p < kParts; ++p) {
      if (warp.rank() + p * kWarp < size)
        typed<T>(op.y)[row * width + column + p * kWarp] = static_cast<T>(mixed[p] / total);
    }
  }
}

}  // namespace

void execute(const op::LayerNorm& op, const Context& context) {
  with_packs(op.y.type, {op.width}, {op.x, op.addend, op.gain, op.bias, op.y}, [&]<class T, int N>() {
    launch(layer_norm_kernel<T, N>, blocks_for(op.rows * kWarp, context), kThreads, 0, context, op);
  });
}

void execute(const op::Activate& op, const Context& context) {
  with_packs(op.x.type, {op.width}, {op.x, op.y}, [&]<class T, int N>() {
    launch(activate_kernel<T, N>, blocks_for(op.rows * op.width / N, context), kThreads, 0, context, op);
  });
}

void execute(const op::SelfAttention& op, const Context& context) {
  with_type(op.y.type, [&]<class T>() {
    launch(self_attention_kernel<T>, blocks_for(op.images * op.heads * op.tokens * kWarp, context), kThreads, 0,
           context, op);
  });
}

}  // namespace milgrad::cuda
