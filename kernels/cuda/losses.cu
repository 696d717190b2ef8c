// Cross-entropy, the smooth SVM and NT-Xent. One kernel gives the loss and its gradient.
#include "milgrad/kernels/cuda/columns.cuh"

namespace milgrad::cuda {
namespace {

// A thread a row where there are few classes, and a warp a row for NT-Xent's similarities. The block that finishes last
// adds up the blocks' sums, in their order.
template <class Team>
__global__ void row_loss_kernel(op::RowLoss op, float* partials, int* arrivals) {
  const Team team;
  const Warp warp;
  float loss = 0;
  for (int64_t row = grid_thread() / Team::kSize; row < op.rows; row += grid_threads() / Team::kSize) {
    loss += op.formula.row_share(team, row, op.rows, op.columns, typed<int32_t>(op.labels), typed<float>(op.scores),
                                 typed<float>(op.gradient));
  }
  loss = Block().sum(team.rank() == 0 ? loss : 0);
  if (threadIdx.x >= kWarp) return;
  if (gridDim.x > 1) {
    int arrived = 0;
    if (threadIdx.x == 0) {
      partials[blockIdx.x] = loss;
      __threadfence();
      arrived = atomicAdd(arrivals, 1) + 1;
    }
    if (__shfl_sync(kAllLanes, arrived, 0) != static_cast<int>(gridDim.x)) return;
    __threadfence();
    loss = 0;
    for (unsigned block = threadIdx.x; block < gridDim.x; block += kWarp)
      loss += static_cast<volatile float*>(partials)[block];
    loss = warp.sum(loss);
    if (threadIdx.x == 0) *arrivals = 0;
  }
  if (threadIdx.x == 0) *typed<float>(op.loss) = loss;
}

// A block a row: there are too few rows for a warp each to hide the latency of memory.
__global__ void unit_rows_kernel(op::UnitRows op) {
  const int64_t at = blockIdx.x * op.columns;
  const float* gradient = op.gradient.data != nullptr ? typed<float>(op.gradient) + at : nullptr;
  math::unit_row(Block(), op.columns, typed<float>(op.in) + at, gradient, typed<float>(op.out) + at);
}

}  // namespace

void execute(const op::RowLoss& op, const Context& context) {
  constexpr int kFewColumns = 8, kLossWaves = 4;
  const bool narrow = op.columns <= kFewColumns;
  const int blocks = blocks_for(narrow ? op.rows : op.rows * kWarp, context, kLossWaves);
  launch(narrow ? row_loss_kernel<math::Solo> : row_loss_kernel<Warp>, blocks, kThreads, Block::kSharedBytes, context,
         op, context.scratch(blocks), context.arrivals);
}

void execute(const op::UnitRows& op, const Context& context) {
  launch(unit_rows_kernel, op.rows, kThreads, Block::kSharedBytes, context, op);
}

}  // namespace milgrad::cuda
