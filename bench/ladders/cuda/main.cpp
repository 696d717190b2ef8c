#include "milgrad/bench/ladders/climb.h"
#include "milgrad/kernels/cuda/check.h"

namespace milgrad::cuda {
// The module's own is not linked.
void check_launch(cudaError_t status) { check(status, "launch a rung"); }
}  // namespace milgrad::cuda

int main() {
  using namespace milgrad::ladders;
  return climb_all({gated_attention_ladder(50'000, 256), softmax_pool_ladder(50'000, 512), smooth_svm_ladder(2048),
                    nt_xent_ladder(512, 512)},
                   [] { return milgrad::Device::cuda(0, milgrad::Precision::kFloat32); });
}
