#pragma once

#include "milgrad/engine/autograd.h"
#include "milgrad/models/model_cases.h"
#include "milgrad/tests/support/devices.h"

namespace milgrad {

inline std::vector<double> whole_gradient(const std::vector<NamedTensor>& parameters) {
  std::vector<double> all;
  for (const auto& [name, tensor] : parameters) {
    for (const double value : grad_sink(tensor).values()) all.push_back(value);
  }
  return all;
}

// A ReLU that rounding puts on its other side changes a whole term of the gradient, and the share of those goes with
// the rounding error. The gradient's error therefore goes with its square root.
inline void expect_every_model_agrees(const Device& device) {
  const double tolerance = op_tolerance(device.info().precision);
  for (const ModelCase& model : model_cases(16)) {
    const ModelCase::Instance ours = model.make(device), truth = model.make(Device::reference());
    const Tensor loss = ours.loss(), true_loss = truth.loss();
    backward(loss);
    backward(true_loss);
    EXPECT_NEAR(loss.item(), true_loss.item(), 4 * tolerance * (1 + std::abs(true_loss.item()))) << model.name;
    const bool strict = device.info().precision == Precision::kFloat32;
    EXPECT_LE(relative_distance(whole_gradient(ours.parameters), whole_gradient(truth.parameters)),
              strict ? 1e-4 : 3 * std::sqrt(tolerance))
        << model.name;
  }
}

}  // namespace milgrad
