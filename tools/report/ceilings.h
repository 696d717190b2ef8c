#pragma once

#include <algorithm>

#include "milgrad/engine/device.h"

namespace milgrad {

// The shortest time that `step` takes in a few tries. A GPU replays a graph of several, so launching is not counted.
double best_seconds(const Device& device, const std::function<void()>& step, double budget_seconds = 0.1);

// What the engine reaches on a large matrix product at the device's precision, and on a copy too large for any cache.
struct Ceilings {
  double flops, bytes;  // A second.

  double least_seconds(double op_flops, double op_bytes) const { return std::max(op_flops / flops, op_bytes / bytes); }
  bool compute_binds(double op_flops, double op_bytes) const { return op_flops / flops > op_bytes / bytes; }
};

// With the calling thread's cpu_threads(). It takes about a second.
Ceilings measure_ceilings(const Device& device);
// The same, kept under cache_folder() for each machine, device, precision and number of threads.
Ceilings cached_ceilings(const Device& device);

// "cpu (AVX2, int16, 2 threads)"
std::string describe_device(const Device& device);

}  // namespace milgrad
