#pragma once

#include <cstdio>

#include "milgrad/bench/ladders/ladder.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/ceilings.h"

namespace milgrad::ladders {

inline void climb(const Ladder& ladder, const Device& device) {
  const std::vector<double> errors = ladder.check(device);
  const Tensors inputs = ladder.make_inputs(device);
  fmt::print("\n{:<44}{:>11}{:>9}{:>9}{:>8}{:>9}\n", ladder.name, "µs", "GFLOP/s", "GB/s", "gain", "error");
  double first = 0;
  for (size_t i = 0; i < ladder.rungs.size(); ++i) {
    const double seconds = best_seconds(device, [&] { ladder.rungs[i].run(inputs); });
    if (i == 0) first = seconds;
    fmt::print("{:>3} {:<40}{:>11.1f}{:>9.1f}{:>9.1f}{:>7.1f}×{:>9.0e}\n", i + 1, ladder.rungs[i].name, seconds * 1e6,
               ladder.flops / seconds / 1e9, ladder.bytes / seconds / 1e9, first / seconds, errors[i]);
  }
}

// Checks and times each ladder, even after one has failed. Returns the program's exit code.
inline int climb_all(const std::vector<Ladder>& ladders, const std::function<Device()>& open) {
  int failures = 0;
  for (const Ladder& ladder : ladders) {
    try {
      const Device device = open();
      if (&ladder == &ladders.front()) fmt::print("{} ({}), float32\n", device.info().name, device.info().software);
      climb(ladder, device);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      ++failures;
    }
  }
  return failures == 0 ? 0 : 1;
}

}  // namespace milgrad::ladders
