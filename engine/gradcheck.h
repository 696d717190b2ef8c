#pragma once

#include "milgrad/engine/parameters.h"

namespace milgrad {

struct GradcheckOptions {
  double step = 1e-6;
  double tolerance = 1e-6;    // Relative, on top of what rounding can do to a difference quotient.
  int64_t max_entries = 400;  // Larger inputs are checked along random directions.
  int64_t directions = 6;
  uint64_t seed = 1;
};

// One comparison of the backward pass with a difference quotient.
struct GradientProbe {
  std::string input;
  Shape index;  // Empty along a direction.
  double analytic, numeric;
};

struct GradcheckReport {
  int64_t probes = 0;
  double worst = 0;  // The largest error at a smooth point, as a share of what is allowed.
  std::vector<GradientProbe> wrong;
  // The function is not smooth there, as at a ReLU's zero or a tie, and the gradient fits one side or lies between.
  std::vector<GradientProbe> kinks;

  bool passed() const { return wrong.empty() && probes > std::ssize(kinks); }
  std::string describe() const;
};

// Checks the gradient of `function` by each of `inputs`, with central differences. The inputs are leaves on the
// reference device which the function reads, and it must be deterministic. An output of several values is summed with
// random weights.
GradcheckReport gradcheck(const std::function<Tensor()>& function, const std::vector<NamedTensor>& inputs,
                          const GradcheckOptions& options = {});

}  // namespace milgrad
