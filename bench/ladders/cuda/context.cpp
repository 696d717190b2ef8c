// Apart from the rungs, because nvcc can't compile the back end's messages.
#include "milgrad/engine/device.h"
#include "milgrad/kernels/cuda/kernel_backend.h"

namespace milgrad::ladders {

const cuda::Context& context_of(const Device& device) {
  return static_cast<cuda::KernelBackend&>(device.backend()).context;
}

}  // namespace milgrad::ladders
