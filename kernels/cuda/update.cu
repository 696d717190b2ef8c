#include "milgrad/kernels/cuda/packs.cuh"

namespace milgrad::cuda {
namespace {

constexpr int kUpdateWaves = 4;

// Each block sums the squares of its share of the gradients.
template <int N>
__global__ void squares_kernel(op::Clip op, float* partials) {
  float squares = 0;
  for (int64_t i = grid_thread() * N; i < op.count; i += grid_threads() * N) {
    const Pack<N> gradients = Pack<N>::load(typed<float>(op.gradients) + i);
    squares += gradients.dot(gradients);
  }
  squares = Block().sum(squares);
  if (threadIdx.x == 0) partials[blockIdx.x] = squares;
}

// Every block adds up those sums, in the same order, so the norm never goes to the host.
template <int N>
__global__ void clip_kernel(op::Clip op, const float* partials) {
  float squares = 0;
  for (unsigned block = threadIdx.x; block < gridDim.x; block += kThreads) squares += partials[block];
  const float factor = math::clip_factor<float>(Block().sum(squares), op.limit);
  if (factor == 1) return;
  for (int64_t i = grid_thread() * N; i < op.count; i += grid_threads() * N) {
    Pack<N> gradients = Pack<N>::load(typed<float>(op.gradients) + i);
    for (int j = 0; j < N; ++j) gradients[j] *= factor;
    gradients.store(typed<float>(op.gradients) + i);
  }
}

// One pass updates the weights and their 16-bit copy, and clears the gradients for the next step.
template <class Shadow, int N>
__global__ void __launch_bounds__(kThreads, kUpdateWaves) update_kernel(op::Update op, int* arrivals) {
  const int32_t clock = *typed<int32_t>(op.clock) + 1;
  const math::UpdateStep<float> step(op.rule, clock);
  const bool adam = op.rule.method != math::Method::kSgd;
  for (int64_t i = grid_thread() * N; i < op.count; i += grid_threads() * N) {
    Pack<N> weights = Pack<N>::load(typed<float>(op.weights) + i);
    Pack<N> mean = op.first_moment.data != nullptr ? Pack<N>::load(typed<float>(op.first_moment) + i) : Pack<N>{};
    Pack<N> square = adam ? Pack<N>::load(typed<float>(op.second_moment) + i) : Pack<N>{};
    const Pack<N> gradients = Pack<N>::load(typed<float>(op.gradients) + i);
    for (int j = 0; j < N; ++j) {
      weights[j] =
          adam ? step.adam(weights[j], gradients[j], mean[j], square[j]) : step.sgd(weights[j], gradients[j], mean[j]);
    }
    weights.store(typed<float>(op.weights) + i);
    if (op.first_moment.data != nullptr) mean.store(typed<float>(op.first_moment) + i);
    Pack<N>{}.store(typed<float>(op.gradients) + i);
    if (adam) square.store(typed<float>(op.second_moment) + i);
    if (op.shadow.data != nullptr) weights.store(typed<Shadow>(op.shadow) + i);
  }
  // The last block to get here knows that all have read the clock, which spares a launch to advance it.
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence();
  if (atomicAdd(arrivals, 1) != static_cast<int>(gridDim.x) - 1) return;
  *arrivals = 0;
  *typed<int32_t>(op.clock) = clock;
}

}  // namespace

void execute(const op::Clip& op, const Context& context) {
  with_packs(op.gradients.type, {op.count}, {op.gradients}, [&]<class T, int N>() {
    const int blocks = blocks_for(op.count / N, context, kUpdateWaves);
    float* partials = context.scratch(blocks);
    launch(squares_kernel<N>, blocks, kThreads, Block::kSharedBytes, context, op, partials);
    launch(clip_kernel<N>, blocks, kThreads, Block::kSharedBytes, context, op, partials);
  });
}

void execute(const op::Update& op, const Context& context) {
  with_packs(op.shadow.type, {op.count}, {op.weights, op.gradients, op.first_moment, op.second_moment, op.shadow},
             [&]<class Shadow, int N>() {
               constexpr int kPack = std::min(N, 4);  // Four floats are one access.
               launch(update_kernel<Shadow, kPack>, blocks_for(op.count / kPack, context, kUpdateWaves), kThreads, 0,
                      context, op, context.arrivals);
             });
}

}  // namespace milgrad::cuda
