#pragma once

#include "milgrad/kernels/op_cost.h"
#include "milgrad/tools/report/ceilings.h"

namespace milgrad {

struct TimedKernel {
  OpCost cost;
  double seconds;

  double share_of(const Ceilings& ceilings) const { return ceilings.least_seconds(cost.flops, cost.bytes) / seconds; }
};

// The roofline, and beside it a bar for each kernel's share of its ceiling, in the order given.
std::string roofline_svg(const std::string& device, const Ceilings& ceilings, const std::vector<TimedKernel>& kernels);

}  // namespace milgrad
