// The smooth top-1 SVM of two classes, and its gradient: the mean of τ · log Σ_j exp((s_j + [j ≠ y] − s_y) / τ). The
// data is a few kilobytes, so what counts is the number of launches and how the rows are added up.
#include "milgrad/bench/ladders/cuda/rung.cuh"

namespace milgrad::ladders {
namespace {

constexpr double kSvmTemperature = 0.7;
constexpr math::LogSumLoss kSvmFormula{math::Target::kLabel, 1, kSvmTemperature, kSvmTemperature};

// 1. As a framework would: general ops and their backward pass, a launch each.
Tensors svm_by_general_ops(const Tensors& x) {
  const Tensor identity = concat({Tensor::full(x[0].device(), {1, 1}, 1), Tensor::full(x[0].device(), {1, 1}, 0)}, 0);
  const Tensor is_label = gather(concat({identity, 1 - identity}, 1), x[1]);
  const Tensor scores = detach(x[0]).require_grad();
  const Tensor log_probabilities = log_softmax((scores + (1 - is_label)) / kSvmTemperature, 1);
  const Tensor loss = mean(sum(log_probabilities * is_label, 1)) * -kSvmTemperature;
  backward(loss);
  return {loss, scores.grad()};
}

struct SvmRows {
  op::RowLoss op;

  // This thread's row: its share of the loss, with its gradient written on the way.
  __device__ float share() const {
    if (grid_thread() >= op.rows) return 0;
    return op.formula.row_share(math::Solo(), grid_thread(), op.rows, op.columns, typed<int32_t>(op.labels),
                                typed<float>(op.scores), typed<float>(op.gradient));
  }
};

// 2. One kernel, with a thread a row: the gradient is the softmax that the loss needs anyway. But every thread adds to
// the same address, and those additions queue.
__global__ void svm_by_threads(SvmRows rows) { atomicAdd(typed<float>(rows.op.loss), rows.share()); }

// 3. Add within each warp first, which leaves one atomic in 32. The loss must still be cleared by a launch of its own,
// and its last bits depend on the order of arrival.
__global__ void svm_by_warps(SvmRows rows) {
  const float total = Warp().sum(rows.share());
  if (Warp().rank() == 0) atomicAdd(typed<float>(rows.op.loss), total);
}

// 4. In kernels/cuda/losses.cu each block writes its sum, and the block that finishes last adds them up in order: one
// launch, and the same bits every time.
Tensors shipped_svm(const Tensors& x) { return shipped_row_loss(kSvmFormula, x[0], x[1]); }

Rung svm_rung(const char* name, void (*kernel)(SvmRows)) {
  return {name, [=](const Tensors& x) {
            const Tensor loss = Tensor::full(x[0].device(), {1}, 0), gradient = empty_beside(x[0], x[0].shape());
            launch_threads(
                kernel, x[0].dim(0), loss,
                SvmRows{{kSvmFormula, x[0].buffer(), x[1].buffer(), loss.buffer(), gradient.buffer(), x[0].dim(0), 2}});
            return Tensors{loss, gradient};
          }};
}

}  // namespace

Ladder smooth_svm_ladder(int64_t rows) {
  return {sized("smooth SVM with gradient", {rows, 2}),
          {{{rows, 2}, CaseInput::kReal, 2}, {{rows}, CaseInput::kIndices, 2}},
          80.0 * rows,
          20.0 * rows,
          {{"a kernel an operation", svm_by_general_ops},
           svm_rung("fused, an atomic a row", svm_by_threads),
           svm_rung("an atomic a warp", svm_by_warps),
           {"shipped", shipped_svm}}};
}

}  // namespace milgrad::ladders
