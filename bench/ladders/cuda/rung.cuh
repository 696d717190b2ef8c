#pragma once

#include "milgrad/bench/ladders/ladder.h"
#include "milgrad/engine/fused_ops.h"
#include "milgrad/kernels/cuda/packs.cuh"

namespace milgrad::ladders {

using namespace cuda;

// Rungs share the back end's stream, so that they mix with the engine's ops and are recorded in the same graphs.
const Context& context_of(const Device& device);

// Launches at least `threads` threads, on the device of `beside`.
template <class Kernel, class... Arguments>
void launch_threads(Kernel kernel, int64_t threads, const Tensor& beside, const Arguments&... arguments) {
  launch(kernel, math::ceil_div(threads, kThreads), kThreads, 0, context_of(beside.device()), arguments...);
}

// The shipped kernel of every loss: the mean over rows, and its gradient.
inline Tensors shipped_row_loss(const math::LogSumLoss& formula, const Tensor& scores, const Tensor& labels = {}) {
  const Tensor loss = empty_beside(scores, {1}), gradient = empty_beside(scores, scores.shape());
  scores.device().run(op::RowLoss{formula, scores.buffer(), labels.buffer(), loss.buffer(), gradient.buffer(),
                                  scores.dim(0), scores.dim(1)});
  return {loss, gradient};
}

}  // namespace milgrad::ladders
