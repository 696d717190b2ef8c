#pragma once

#include <optional>

#include "milgrad/kernels/cuda/cudnn_descriptor.h"
#include "milgrad/kernels/cuda/kernel_backend.h"

// From a convolution to the cuDNN plans that can run it. None of this needs a GPU.
namespace milgrad::cuda {

// What to plan for: a real device's handle, or a description of a device.
struct PlanTarget {
  cudnnHandle_t handle = nullptr;
  std::optional<Descriptor> properties;
};

struct ConvEngine {
  Descriptor config;
  bool tensor_cores;
};

struct ConvPlan {
  Descriptor plan;
  int64_t workspace_bytes;
};

// Names all that a plan depends on.
std::string conv_key(const ConvCall& call);

// In the order of cuDNN's heuristics. Only engines that are precompiled, deterministic and as exact as the type
// promises.
std::vector<ConvEngine> conv_engines(const ConvCall& call, const PlanTarget& target);

// An engine that the heuristics offer may still turn out not to support the graph.
std::optional<ConvPlan> build_plan(const ConvEngine& engine, const PlanTarget& target);

Descriptor bind_buffers(const ConvCall& call, void* workspace);

}  // namespace milgrad::cuda
