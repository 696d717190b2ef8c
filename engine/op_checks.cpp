#include "milgrad/engine/layers.h"
#include "milgrad/engine/noise.h"
#include "milgrad/engine/op_cases.h"
#include "milgrad/engine/optimizer.h"
#include "milgrad/engine/replay.h"
#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

Tensor make_input(const CaseInput& input, const Device& device, Random random) {
  const int64_t count = element_count(input.shape);
  if (input.kind == CaseInput::kIndices) {
    std::vector<int32_t> indices(count);
    for (int32_t& index : indices) index = random.below(input.scale);
    return Tensor::from_indices(device, indices);
  }
  if (input.kind == CaseInput::kWhole) {
    std::vector<float> numbers(count);
    for (float& number : numbers) number = random.below(input.scale);
    return Tensor::from(device, input.shape, numbers);
  }
  if (input.kind == CaseInput::kPixels) {
    std::vector<uint8_t> bytes(count);
    for (uint8_t& byte : bytes) byte = random.below(256);
    Tensor pixels = Tensor::resident(device, input.shape, DType::kU8);
    device.backend().upload(pixels.buffer().data, bytes.data(), count);
    return pixels;
  }
  constexpr int64_t kLevels = 128;  // On each side of zero: eight bits, as in bfloat16.
  const double unit = std::exp2(std::round(std::log2(input.scale))) / kLevels;
  std::vector<float> values(count);
  for (float& value : values) {
    const int64_t level = input.kind == CaseInput::kPositive ? kLevels / 2 + random.below(kLevels)
                                                             : random.below(2 * kLevels + 1) - kLevels;
    value = unit * static_cast<double>(level);
  }
  const BackendInfo& info = device.info();
  Tensor tensor = Tensor::resident(device, input.shape, input.kind == CaseInput::kStored ? info.storage : info.real);
  tensor.assign(values);
  return tensor;
}

enum class Stepping { kEager, kReplayed };

// The weights after a few steps of a small attention model.
std::vector<double> weights_after_training(const Device& device, Stepping stepping) {
  Parameters parameters(device, 1);
  const Linear embed = Linear::xavier(parameters, "embed", 64, 64), score = Linear::xavier(parameters, "score", 32, 2);
  constexpr int kSteps = 4;
  UpdateRule rule = adamw(0.01, 0.1);
  rule.warmup_steps = 2;
  rule.cosine_steps = kSteps;
  rule.clip_norm = 0.1;
  const Optimizer optimizer(parameters, rule);
  const Tensor bag = make_input({{500, 64}, CaseInput::kStored}, device, Random(1));
  const auto step = [&] {
    Noise noise(1, optimizer.clock());
    const Tensor hidden = embed(bag, Activation::kRelu, noise.dropout(0.25));
    const Tensor scores = gated_attention(hidden, score.weight, score.bias);
    backward(mean(attention_pool(scores, hidden)) + mean(gather(hidden, top_k(scores, 0, 8))));
    optimizer.step();
  };
  Replayer replayer(device);
  for (int i = 0; i < kSteps; ++i) {
    if (stepping == Stepping::kReplayed) {
      replayer.run(0, step);
    } else {
      step();
    }
  }
  return embed.weight.values();
}

}  // namespace

std::vector<Tensor> OpCase::make_inputs(const Device& device) const {
  std::vector<Tensor> tensors;
  for (const CaseInput& input : inputs) {
    tensors.push_back(make_input(input, device, Random(tensors.size())));
    if (differentiable && input.kind < CaseInput::kIndices) tensors.back().require_grad();
  }
  return tensors;
}

GradcheckReport gradcheck(const OpCase& op_case) {
  const std::vector<Tensor> tensors = op_case.make_inputs(Device::reference());
  std::vector<NamedTensor> named;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].requires_grad()) continue;
    std::vector<double> values = tensors[i].values();
    for (Random random(i); double& value : values) value *= random.uniform(0.999, 1.001);  // Breaks ties.
    tensors[i].assign_doubles(values);
    named.push_back({fmt::format("input {}", i), tensors[i]});
  }
  return gradcheck([&] { return op_case.function(tensors); }, named);
}

double op_tolerance(Precision precision) {
  switch (precision) {
    case Precision::kFloat64: return 1e-12;
    case Precision::kFloat32: return 0x1p-24 * 256;
    case Precision::kInt16: return 0x1p-12 * 8;
    case Precision::kFloat16: return 0x1p-11 * 3;
    default: return 0x1p-8 * 3;
  }
}

double relative_distance(std::span<const double> values, std::span<const double> truth) {
  if (values.size() != truth.size()) return NAN;
  double error = 0, norm = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    error += (values[i] - truth[i]) * (values[i] - truth[i]);
    norm += truth[i] * truth[i];
  }
  constexpr double kNearlyZero = 1e-20;  // Some true gradients are zero.
  return std::sqrt(norm > kNearlyZero ? error / norm : error);
}

Agreement compare(const OpCase::Function& function, const std::vector<Tensor>& inputs,
                  const std::vector<Tensor>& true_inputs) {
  const Device &device = inputs.at(0).device(), &truth = true_inputs.at(0).device();
  Agreement agreement{.tolerance = op_tolerance(device.info().precision)};
  const auto note = [&](const std::string& where, const Tensor& ours, const Tensor& theirs) {
    const double error = relative_distance(ours.values(), theirs.values());
    if (!(error <= agreement.error) && !std::isnan(agreement.error)) agreement = {error, agreement.tolerance, where};
  };
  const Tensor output = function(inputs), true_output = function(true_inputs);
  note("the output", output, true_output);
  if (!true_output.requires_grad()) return agreement;

  // Where rounding has put a ReLU on its other side, the gradients rightly differ, so none is sent.
  const std::vector<double> ours = output.values(), theirs = true_output.values();
  std::vector<double> seed = make_input({output.shape()}, truth, Random(99)).values();
  for (size_t i = 0; i < seed.size(); ++i) seed[i] = (ours[i] == 0) != (theirs[i] == 0) ? 0 : seed[i];
  backward(output, Tensor::from_doubles(device, output.shape(), seed));
  backward(true_output, Tensor::from_doubles(truth, output.shape(), seed));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].requires_grad())
      note(fmt::format("the gradient of input {}", i), grad_sink(inputs[i]), grad_sink(true_inputs[i]));
  }
  return agreement;
}

Agreement compare(const OpCase& op_case, const Device& device, const Device& truth) {
  return compare(op_case.function, op_case.make_inputs(device), op_case.make_inputs(truth));
}

void check_device(const Device& device) {
  for (const OpCase& op_case : op_cases(CaseSize::kAligned)) {
    const Agreement agreement = compare(op_case, device);
    require(agreement.passed(), "{} disagrees with the reference on {}: {} is off by {:.2g}, and {:.2g} is allowed",
            device.info().name, op_case.name, agreement.where, agreement.error, agreement.tolerance);
  }
  require(weights_after_training(device, Stepping::kReplayed) == weights_after_training(device, Stepping::kEager),
          "{} gives other results from a replayed graph than from its kernels one by one", device.info().name);
}

}  // namespace milgrad
