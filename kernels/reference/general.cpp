#include "milgrad/kernels/backend.h"
#include "milgrad/kernels/reference/loops.h"

namespace milgrad {
namespace reference {

void Loops::execute(const op::Fill& op) { std::fill_n(op.out.as<double>(), op.count, op.value); }

void Loops::execute(const op::Copy& op) {
  for (int64_t i = 0; i < op.rows; ++i) {
    if (op.in.type == DType::kI32) {
      std::copy_n(op.in.as<int32_t>() + i * op.in_stride, op.columns, op.out.as<int32_t>() + i * op.out_stride);
      continue;
    }
    for (int64_t j = 0; j < op.columns; ++j) {
      double& out = at(op.out, i * op.out_stride + j);
      out = (op.accumulate ? out : 0) + at(op.in, i * op.in_stride + j);
    }
  }
}

void Loops::execute(const op::Elementwise& op) {
  for (int64_t i = 0; i < op.count; ++i) {
    const double b = op.b ? at(op.b, op.b_index(i)) : op.constant;
    const double result = math::evaluate(op.formula, op.part, at(op.a, op.a_index(i)), b);
    at(op.out, i) = op.gradient ? math::chain(result, at(op.gradient, i)) : result;
  }
}

void Loops::execute(const op::Reduce& op) {
  for (int64_t i = 0; i < op.outer; ++i) {
    for (int64_t j = 0; j < op.inner; ++j) {
      auto result = math::reduce_start<double>(op.reduction);
      for (int64_t k = 0; k < op.length; ++k) {
        result = math::reduce_step(op.reduction, result, at(op.in, (i * op.length + k) * op.inner + j));
      }
      at(op.out, i * op.inner + j) = result;
    }
  }
}

void Loops::execute(const op::Matmul& op) {
  const auto mask = op.dropout.mask<double>();
  for (int64_t i = 0; i < op.m; ++i) {
    for (int64_t j = 0; j < op.n; ++j) {
      double sum = at_or_zero(op.bias, j) + (op.accumulate ? at(op.c, i * op.n + j) : 0);
      for (int64_t k = 0; k < op.k; ++k) {
        sum += at(op.a, op.transpose_a ? k * op.m + i : i * op.k + k) *
               at(op.b, op.transpose_b ? j * op.k + k : k * op.n + j);
      }
      at(op.c, i * op.n + j) = (op.relu ? math::max(sum, 0.0) : sum) * mask(i * op.n + j);
    }
  }
}

void Loops::execute(const op::Drop& op) {
  const auto mask = op.dropout.mask<double>();
  for (int64_t i = 0; i < op.count; ++i) at(op.out, i) = at(op.in, i) * mask(i);
}

void Loops::execute(const op::EpilogueGrad& op) {
  for (int64_t i = 0; i < op.rows * op.columns; ++i) {
    if (op.output) at(op.gradient, i) *= at(op.output, i) > 0 ? op.scale : 0;
    if (op.bias_gradient) at(op.bias_gradient, i % op.columns) += at(op.gradient, i);
  }
}

void Loops::execute(const op::Clip& op) {
  double squares = 0;
  for (int64_t i = 0; i < op.count; ++i) squares += at(op.gradients, i) * at(op.gradients, i);
  for (int64_t i = 0; i < op.count; ++i) at(op.gradients, i) *= math::clip_factor(squares, op.limit);
}

void Loops::execute(const op::Update& op) {
  int32_t& clock = *op.clock.as<int32_t>();
  ++clock;
  const math::UpdateStep<double> step(op.rule, clock);
  for (int64_t i = 0; i < op.count; ++i) {
    double& weight = at(op.weights, i);
    double at_rest = 0;
    weight = op.rule.method != math::Method::kSgd
                 ? step.adam(weight, at(op.gradients, i), at(op.first_moment, i), at(op.second_moment, i))
                 : step.sgd(weight, at(op.gradients, i), op.first_moment ? at(op.first_moment, i) : at_rest);
    at(op.gradients, i) = 0;
  }
}

}  // namespace reference

std::shared_ptr<Backend> make_reference_backend() {
  struct Reference : Backend {
    Reference() : Backend({"reference", "plain loops", Precision::kFloat64, DType::kF64, DType::kF64}) {}
    void run(const op::Any& op) override {
      std::visit([](const auto& arguments) { reference::Loops::execute(arguments); }, op);
    }
  };
  return std::make_shared<Reference>();
}

}  // namespace milgrad
