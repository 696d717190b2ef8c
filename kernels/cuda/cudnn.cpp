#include "milgrad/kernels/cuda/cudnn.h"

#include <cmath>
#include <sstream>
#include <utility>

#include "milgrad/kernels/cuda/check.h"

namespace milgrad::cuda {
namespace {

constexpr int kTimedEngines = 8, kTimedRuns = 3;
constexpr int64_t kMaxWorkspace = int64_t{1} << 30;

std::shared_ptr<CUevent_st> event_now(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "create an event");
  std::shared_ptr<CUevent_st> owner(event, cudaEventDestroy);
  check(cudaEventRecord(event, stream), "record an event");
  return owner;
}

}  // namespace

Cudnn::Cudnn(cudaStream_t stream, std::function<void*(size_t)> workspace)
    : stream_(stream), workspace_(std::move(workspace)) {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle));
  handle_ = {handle, cudnnDestroy};
  check(cudnnSetStream(handle, stream));
}

bool Cudnn::run(const Graph& graph) {
  const std::string& key = graph.key;
  auto known = plans_.find(key);
  if (known == plans_.end()) known = plans_.emplace(key, choose(graph)).first;
  if (known->second) execute_plan(*known->second, graph);
  return known->second.has_value();
}

void Cudnn::execute_plan(const Plan& plan, const Graph& graph) const {
  check(
      cudnnBackendExecute(handle_.get(), plan.plan.raw(), bind_buffers(graph, workspace_(plan.workspace_bytes)).raw()));
}

// A graph only overwrites its output, so it can be tried and timed on the real buffers.
bool Cudnn::runs(const Plan& plan, const Graph& graph) const {
  try {
    execute_plan(plan, graph);
    return true;
  } catch (const Error&) {  // Perhaps its workspace doesn't fit. Another engine may do.
    return false;
  }
}

float Cudnn::milliseconds(const Plan& plan, const Graph& graph) const {
  const auto start = event_now(stream_);
  for (int repeat = 0; repeat < kTimedRuns; ++repeat) execute_plan(plan, graph);
  const auto end = event_now(stream_);
  check(cudaEventSynchronize(end.get()), "time a convolution");
  float elapsed = 0;
  check(cudaEventElapsedTime(&elapsed, start.get(), end.get()), "time a convolution");
  return elapsed;
}

std::optional<Plan> Cudnn::choose(const Graph& graph) {
  const std::string& key = graph.key;
  const PlanTarget target{handle_.get()};
  const std::vector<Engine> engines = engines_for(graph, target);
  if (const auto chosen = choices_.find(key); chosen != choices_.end() && chosen->second < engines.size()) {
    if (auto plan = build_plan(engines[chosen->second], target)) return plan;
  }

  std::optional<Plan> best;
  float least = INFINITY;
  for (size_t index = 0, timed = 0; index < engines.size() && timed < kTimedEngines; ++index) {
    if (best && engines[choices_[key]].tensor_cores && !engines[index].tensor_cores) continue;
    std::optional<Plan> plan = build_plan(engines[index], target);
    if (!plan || plan->workspace_bytes > kMaxWorkspace || !runs(*plan, graph)) continue;
    timed += graph.worth_timing ? 1 : kTimedEngines;
    const float time = graph.worth_timing ? milliseconds(*plan, graph) : 0;
    if (time < least) {
      least = time;
      best = plan;
      choices_[key] = index;
    }
  }
  return best;
}

std::string Cudnn::choices() const {
  std::string lines;
  for (const auto& [key, index] : choices_) lines += fmt::format("{} {}\n", key, index);
  return lines;
}

void Cudnn::adopt_choices(const std::string& lines) {
  std::istringstream in(lines);
  std::string key;
  for (size_t index = 0; in >> key >> index;) {
    if (std::exchange(choices_[key], index) != index) plans_.erase(key);
  }
}

}  // namespace milgrad::cuda
