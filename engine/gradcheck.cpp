#include "milgrad/engine/gradcheck.h"

#include <limits>
#include <numeric>

#include "milgrad/engine/autograd.h"
#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr double kRoundings = 50;        // How many the function's value may be off by.
constexpr double kDirectionLength = 20;  // Of a random direction, in steps.
constexpr double kStepDivisor = 16;

Shape unravel(int64_t flat, const Shape& shape) {
  Shape index(shape.size());
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    index[axis] = flat % shape[axis];
    flat /= shape[axis];
  }
  return index;
}

class Checker {
 public:
  Checker(const std::function<Tensor()>& function, const GradcheckOptions& options)
      : function_(function), options_(options), random_(options.seed) {}

  GradcheckReport check(const std::vector<NamedTensor>& inputs) {
    for (const auto& [name, tensor] : inputs) {
      require(tensor.type() == DType::kF64, "gradcheck needs {} on the reference device", name);
      grad_sink(tensor.require_grad()).fill(0);
    }
    const GradMode on(true);
    const Tensor output = function_();
    weights_.assign(output.size(), 1);
    for (double& weight : weights_) weight = output.size() == 1 ? 1 : random_.normal();
    const std::vector<double> values = output.values();
    double squares = 1;
    for (size_t i = 0; i < values.size(); ++i) squares += std::pow(values[i] * weights_[i], 2);
    rounding_ = kRoundings * std::numeric_limits<double>::epsilon() * std::sqrt(squares);
    backward(output, Tensor::from_doubles(output.device(), output.shape(), weights_));
    for (const NamedTensor& input : inputs) check_input(input);
    return report_;
  }

 private:
  void check_input(const NamedTensor& input) {
    const std::vector<double> gradient = input.tensor.grad().values();
    const bool by_entry = input.tensor.size() <= options_.max_entries;
    for (int64_t i = 0; i < (by_entry ? input.tensor.size() : options_.directions); ++i) {
      std::vector<double> direction(gradient.size());
      if (by_entry) direction[i] = 1;
      // Steps of one size in every entry, so that no wrong entry can hide behind a small component.
      for (size_t j = 0; !by_entry && j < direction.size(); ++j) {
        direction[j] = (random_.below(2) == 0 ? kDirectionLength : -kDirectionLength) / std::sqrt(direction.size());
      }
      const double analytic = std::inner_product(gradient.begin(), gradient.end(), direction.begin(), 0.0);
      probe(input.tensor, direction, {input.name, by_entry ? unravel(i, input.tensor.shape()) : Shape(), analytic});
    }
  }

  double value_at(const Tensor& input, const std::vector<double>& direction, double distance) const {
    const GradMode off(false);
    const std::vector<double> origin = input.values();
    std::vector<double> moved = origin;
    for (size_t i = 0; i < moved.size(); ++i) moved[i] += distance * direction[i];
    input.assign_doubles(moved);
    const std::vector<double> values = function_().values();
    input.assign_doubles(origin);
    return std::inner_product(values.begin(), values.end(), weights_.begin(), 0.0);
  }

  void probe(const Tensor& input, const std::vector<double>& direction, GradientProbe probe) {
    ++report_.probes;
    // A large model can have several kinks within one step, which a shorter step leaves behind.
    for (const double h : {options_.step, options_.step / kStepDivisor, options_.step / kStepDivisor / kStepDivisor}) {
      const double ahead = value_at(input, direction, h), behind = value_at(input, direction, -h);
      probe.numeric = (ahead - behind) / (2 * h);
      const double allowed = options_.tolerance * std::abs(probe.analytic) + rounding_ / h;
      const double error = std::abs(probe.analytic - probe.numeric) / allowed;
      if (error <= 1) {
        report_.worst = std::max(report_.worst, error);
        return;
      }
      // Second-order quotients from either side agree where the function is smooth.
      const double here = value_at(input, direction, 0);
      const double right = (4 * ahead - 3 * here - value_at(input, direction, 2 * h)) / (2 * h);
      const double left = (3 * here - 4 * behind + value_at(input, direction, -2 * h)) / (2 * h);
      const auto [low, high] = std::minmax({left, right, probe.numeric});
      if (!(high - low > allowed)) break;
      if (probe.analytic >= low - allowed && probe.analytic <= high + allowed) {
        report_.kinks.push_back(std::move(probe));
        return;
      }
    }
    report_.wrong.push_back(std::move(probe));
  }

  const std::function<Tensor()>& function_;
  GradcheckOptions options_;
  Random random_;
  std::vector<double> weights_;
  double rounding_ = 0;
  GradcheckReport report_;
};

}  // namespace

std::string GradcheckReport::describe() const {
  std::string text = fmt::format("{} probes: {} wrong, {} at kinks", probes, wrong.size(), kinks.size());
  for (const auto& [label, list] : {std::pair("wrong", &wrong), std::pair("kink", &kinks)}) {
    for (const GradientProbe& probe : std::span(*list).first(std::min<size_t>(list->size(), 3))) {
      text += fmt::format("\n  {}: {}{}: backward gives {:.9g}, differences give {:.9g}", label, probe.input,
                          probe.index.empty() ? " along a random direction" : to_string(probe.index), probe.analytic,
                          probe.numeric);
    }
  }
  return text;
}

GradcheckReport gradcheck(const std::function<Tensor()>& function, const std::vector<NamedTensor>& inputs,
                          const GradcheckOptions& options) {
  return Checker(function, options).check(inputs);
}

}  // namespace milgrad
