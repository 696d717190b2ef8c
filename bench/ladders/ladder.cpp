#include "milgrad/bench/ladders/ladder.h"

#include <fmt/ranges.h>

#include "milgrad/kernels/error.h"

namespace milgrad::ladders {

std::string sized(const char* name, const Shape& sizes) { return fmt::format("{}, {}", name, fmt::join(sizes, "×")); }

Tensors Ladder::make_inputs(const Device& device) const {
  return OpCase{.inputs = inputs, .differentiable = false}.make_inputs(device);
}

std::vector<double> Ladder::check(const Device& device) const {
  const Tensors truth = rungs.back().run(make_inputs(Device::reference())), arguments = make_inputs(device);
  std::vector<Tensors> outputs(rungs.size());  // All are kept, so that no rung finds an answer in reused memory.
  std::vector<double> errors(rungs.size());
  for (size_t i = 0; i < rungs.size(); ++i) {
    outputs[i] = rungs[i].run(arguments);
    for (size_t j = 0; j < truth.size(); ++j) {
      const double error = relative_distance(outputs[i].at(j).values(), truth[j].values());
      require(error <= op_tolerance(Precision::kFloat32), "{}: rung {} ({}) is off by {:.2g}", name, i + 1,
              rungs[i].name, error);
      errors[i] = std::max(errors[i], error);
    }
  }
  return errors;
}

}  // namespace milgrad::ladders
