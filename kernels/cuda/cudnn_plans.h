#pragma once

#include <functional>
#include <optional>

#include "milgrad/kernels/buffer.h"
#include "milgrad/kernels/cuda/cudnn_descriptor.h"

// From a graph to the cuDNN plans that can run it. None of this needs a GPU.
namespace milgrad::cuda {

struct Graph {
  std::string key;                                      // Names all that a plan depends on.
  std::function<std::vector<Descriptor>()> operations;  // Only made when there is no plan yet.
  std::vector<std::pair<int64_t, Buffer>> buffers;      // By tensor id.
  DType type;
  bool worth_timing = false;
  bool may_compile = false;  // Whether to take engines that compile at run time, which costs a second each.
};

// What to plan for: a real device's handle, or a description of a device.
struct PlanTarget {
  cudnnHandle_t handle = nullptr;
  std::optional<Descriptor> properties;
};

struct Engine {
  Descriptor config;
  bool tensor_cores;
};

struct Plan {
  Descriptor plan;
  int64_t workspace_bytes;
};

// In the order of cuDNN's heuristics. Only engines that are deterministic and as exact as the type promises.
std::vector<Engine> engines_for(const Graph& work, const PlanTarget& target);

// An engine that the heuristics offer may still turn out not to support the graph.
std::optional<Plan> build_plan(const Engine& engine, const PlanTarget& target);

Descriptor bind_buffers(const Graph& graph, void* workspace);

}  // namespace milgrad::cuda
