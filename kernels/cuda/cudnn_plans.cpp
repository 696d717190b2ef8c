#include "milgrad/kernels/cuda/cudnn_plans.h"

#include <algorithm>

namespace milgrad::cuda {

std::vector<Engine> engines_for(const Graph& work, const PlanTarget& target) {
  const std::vector<Descriptor> operations = work.operations();
  if (operations.empty()) return {};
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (target.handle != nullptr) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  graph.refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations).finalize();
  constexpr int kMostEngines = 64;
  std::vector<Engine> engines;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (target.properties) heuristics.refer(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, {*target.properties});
    if (!heuristics.try_finalize()) continue;
    for (const Descriptor& config :
         heuristics.get_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostEngines)) {
      const Descriptor engine =
          config.get_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
      const auto notes = engine.get<cudnnBackendNumericalNote_t>(
          CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
      const auto behaviour = engine.get<cudnnBackendBehaviorNote_t>(
          CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
      const auto has = [&](cudnnBackendNumericalNote_t note) { return std::ranges::count(notes, note) > 0; };
      const bool tensor_cores = has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);  // On float32, that means TF32.
      const bool inexact = (tensor_cores && work.type == DType::kF32) ||
                           has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
                           has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) || has(CUDNN_NUMERICAL_NOTE_FFT) ||
                           has(CUDNN_NUMERICAL_NOTE_WINOGRAD);
      if (inexact || has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)) continue;
      if (work.may_compile || std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0)
        engines.push_back({config, tensor_cores});
    }
  }
  return engines;
}

std::optional<Plan> build_plan(const Engine& engine, const PlanTarget& target) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {engine.config});
  if (target.handle != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  if (target.properties) plan.refer(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, {*target.properties});
  if (!plan.try_finalize()) return std::nullopt;
  return Plan{plan, plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1).at(0)};
}

Descriptor bind_buffers(const Graph& graph, void* workspace) {
  std::vector<int64_t> ids;
  std::vector<void*> pointers;
  for (const auto& [id, buffer] : graph.buffers) {
    if (!buffer) continue;
    ids.push_back(id);
    pointers.push_back(buffer.data);
  }
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set_integers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finalize();
}

}  // namespace milgrad::cuda
