#pragma once

#include "milgrad/kernels/ops.h"

namespace milgrad {

// The least work that an op's definition asks for: the operations of the direct method, and each operand moved once.
struct OpCost {
  const char* name;
  double flops, bytes;
};

OpCost cost_of(const op::Any& op);

}  // namespace milgrad
