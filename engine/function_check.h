#pragma once

#include "milgrad/engine/op_cases.h"

// The whole check of a user's loss or op, in one call.
namespace milgrad {

// An argument of the checked function, which each device gets its own copy of.
struct CheckInput {
  std::string name;
  Shape shape;
  std::vector<double> values;
  bool is_index = false;  // Becomes int32, and has no gradient.

  // Normal values, seeded by the name.
  static CheckInput random(const std::string& name, const Shape& shape, double deviation = 1);
  static CheckInput indices(const std::string& name, const std::vector<int32_t>& values);
};

struct FunctionReport {
  GradcheckReport gradients;
  std::vector<std::pair<std::string, Agreement>> devices;  // By name: the CPU, and then the first GPU.
  std::string no_gpu;                                      // Why there is no second one.

  bool passed() const;
  std::string describe() const;
};

// Checks the gradient of `function` against central differences in float64. Then compares its values and gradients in
// float32, on the CPU and on a GPU if there is one, with those in float64. It must use the device of its arguments.
FunctionReport gradcheck(const OpCase::Function& function, const std::vector<CheckInput>& inputs,
                         const GradcheckOptions& options = {});

}  // namespace milgrad
