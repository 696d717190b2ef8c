#include "milgrad/engine/function_check.h"

#include <algorithm>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

std::vector<Tensor> copies_on(const Device& device, const std::vector<CheckInput>& inputs) {
  std::vector<Tensor> tensors(inputs.size());
  std::ranges::transform(inputs, tensors.begin(), [&](const CheckInput& input) -> Tensor {
    const auto& [name, shape, values, is_index] = input;
    require(element_count(shape) == std::ssize(values), "{} has {} values, and its shape is {}", name, values.size(),
            to_string(shape));
    if (!is_index) return Tensor::from_doubles(device, shape, values).require_grad();
    return Tensor::from_indices(device, std::vector<int32_t>(values.begin(), values.end())).view(shape);
  });
  return tensors;
}

}  // namespace

CheckInput CheckInput::random(const std::string& name, const Shape& shape, double deviation) {
  std::vector<double> values(element_count(shape));
  Random random(std::hash<std::string>()(name));
  for (double& value : values) value = static_cast<float>(deviation * random.normal());
  return {name, shape, values};
}

CheckInput CheckInput::indices(const std::string& name, const std::vector<int32_t>& values) {
  return {.name = name, .shape = {std::ssize(values)}, .values = {values.begin(), values.end()}, .is_index = true};
}

bool FunctionReport::passed() const {
  return gradients.passed() && std::ranges::all_of(devices, [](const auto& device) { return device.second.passed(); });
}

std::string FunctionReport::describe() const {
  std::string text = "float64: " + gradients.describe();
  for (const auto& [name, agreement] : devices) {
    text += agreement.passed() ? fmt::format("\nfloat32 on {}: agrees to {:.1e}", name, agreement.error)
                               : fmt::format("\nfloat32 on {}: wrong: {} is off by {:.1e}, and {:.1e} is allowed", name,
                                             agreement.where, agreement.error, agreement.tolerance);
  }
  return no_gpu.empty() ? text : text + "\nfloat32 on a GPU: not checked, since " + no_gpu;
}

FunctionReport gradcheck(const OpCase::Function& function, const std::vector<CheckInput>& inputs,
                         const GradcheckOptions& options) {
  const Device reference = Device::reference();
  const std::vector<Tensor> exact = copies_on(reference, inputs);
  std::vector<NamedTensor> named;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].is_index) named.push_back({inputs[i].name, exact[i]});
  }
  FunctionReport report{gradcheck([&] { return function(exact); }, named, options)};

  std::vector<Device> devices{Device::cpu()};
  try {
    devices.push_back(Device::cuda(0, Precision::kFloat32));
  } catch (const Error& error) {
    report.no_gpu = error.what();
  }
  for (const Device& device : devices) {
    report.devices.emplace_back(device.info().name,
                                compare(function, copies_on(device, inputs), copies_on(reference, inputs)));
  }
  return report;
}

}  // namespace milgrad
