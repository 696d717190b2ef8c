#include "milgrad/engine/device.h"
#include "milgrad/kernels/cuda/kernel_backend.h"

namespace milgrad::ladders {

// The back end keeps its context from everything but its subclasses.
struct ContextAccess : cuda::KernelBackend {
  static constexpr auto kMember = &ContextAccess::context;
};

const cuda::Context& context_of(const Device& device) {
  return static_cast<cuda::KernelBackend&>(device.backend()).*ContextAccess::kMember;
}

}  // namespace milgrad::ladders
