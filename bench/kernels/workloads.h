#pragma once

#include "milgrad/engine/device.h"

namespace milgrad {

// Something to time. `prepare` builds its inputs, which takes long for some, and returns one repetition.
struct Workload {
  std::string name;
  double items;  // Tiles a repetition, or 0.
  std::function<std::function<void()>(const Device&)> prepare;
};

std::vector<Workload> op_workloads();
std::vector<Workload> step_workloads();

}  // namespace milgrad
