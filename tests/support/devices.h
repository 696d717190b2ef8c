#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "milgrad/engine/matchers.h"

namespace milgrad {

inline Tensor random_tensor(const Device& device, const Shape& shape, uint64_t seed, double scale = 1) {
  std::vector<float> values(element_count(shape));
  for (Random random(seed); float& value : values) value = scale * random.normal();
  return Tensor::from(device, shape, values);
}

inline Tensor tensor_of(const Device& device, const Shape& shape, const std::vector<double>& values) {
  return Tensor::from_doubles(device, shape, values);
}

inline Tensor indices_of(const Device& device, const std::vector<int32_t>& values) {
  return Tensor::from_indices(device, values);
}

inline double distance(const Tensor& ours, const Tensor& truth) {
  return relative_distance(ours.values(), truth.values());
}

inline void expect_agreement(const OpCase& op_case, const Device& device, const Device& truth = Device::reference()) {
  const Agreement agreement = compare(op_case, device, truth);
  EXPECT_LE(agreement.error, agreement.tolerance)
      << op_case.name << ", " << agreement.where << ", on " << device.info().software << " at precision "
      << static_cast<int>(device.info().precision) << ", first input " << to_string(op_case.inputs[0].shape);
}

inline void expect_every_op_agrees(const Device& device) {
  for (const CaseSize size : {CaseSize::kOne, CaseSize::kSmall, CaseSize::kOdd, CaseSize::kAligned}) {
    for (const OpCase& op_case : op_cases(size)) expect_agreement(op_case, device);
  }
}

}  // namespace milgrad
