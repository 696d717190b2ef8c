#pragma once

#include <map>

#include "milgrad/kernels/cuda/cudnn_plans.h"

namespace milgrad::cuda {

// Runs graphs through cuDNN. An engine that ranks first need not be fastest, so the first few are timed.
class Cudnn {
 public:
  Cudnn(cudaStream_t stream, std::function<void*(size_t bytes)> workspace);

  // False if no engine can run it.
  bool run(const Graph& graph);

  // A line for each choice: its key, and the engine's place in the heuristics' list.
  std::string choices() const;
  void adopt_choices(const std::string& lines);

 private:
  std::optional<Plan> choose(const Graph& graph);
  void execute_plan(const Plan& plan, const Graph& graph) const;
  bool runs(const Plan& plan, const Graph& graph) const;
  float milliseconds(const Plan& plan, const Graph& graph) const;

  cudaStream_t stream_;
  std::function<void*(size_t)> workspace_;
  std::shared_ptr<cudnnContext> handle_;
  std::map<std::string, std::optional<Plan>> plans_;
  std::map<std::string, size_t> choices_;
};

}  // namespace milgrad::cuda
