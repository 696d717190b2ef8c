#include "milgrad/engine/ops.h"
#include "milgrad/engine/shapes.h"

namespace milgrad {
namespace {

using math::Formula;
using math::Part;

Shape broadcast_shape(const Shape& a, const Shape& b) {
  Shape out = a.size() >= b.size() ? a : b;
  const Shape& other = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < other.size(); ++i) {
    int64_t& extent = out[out.size() - other.size() + i];
    if (extent != other[i] && extent != 1 && other[i] != 1)
      fail("{} and {} don't broadcast", to_string(a), to_string(b));
    extent = std::max(extent, other[i]);
  }
  return out;
}

math::Broadcast index_into(const Shape& operand, const Shape& out) {
  math::Broadcast index{{1, 1, 1, 1}, {}};
  require(out.size() <= math::Broadcast::kRank, "broadcasting takes at most four axes");
  int64_t stride = 1;
  int slot = math::Broadcast::kRank;
  for (size_t back = 1; back <= out.size(); ++back) {
    const int64_t extent = back <= operand.size() ? operand[operand.size() - back] : 1;
    if (out[out.size() - back] == 1) continue;
    index.extent[--slot] = out[out.size() - back];
    index.stride[slot] = extent == 1 ? 0 : stride;
    stride *= extent;
  }
  return index;
}

Tensor evaluate(Formula formula, Part part, const Tensor& a, const Tensor& b, double constant,
                const Tensor& gradient = {}) {
  Tensor out = Tensor::empty(a.device(), b ? broadcast_shape(a.shape(), b.shape()) : a.shape(), a.type());
  const bool flat = !b || a.shape() == b.shape();
  const math::Broadcast all{{1, 1, 1, out.size()}, {0, 0, 0, 1}};
  a.device().run(op::Elementwise{formula, part, a.buffer(), b.buffer(), gradient.buffer(), out.buffer(),
                                 flat ? all : index_into(a.shape(), out.shape()),
                                 flat ? all : index_into(b.shape(), out.shape()), constant, out.size()});
  return out;
}

Tensor reduce(bool maximum, const Tensor& x, int axis) {
  const AxisSplit split(x, axis);
  Tensor out = Tensor::empty(x.device(), split.with_length(1), x.type());
  x.device().run(op::Reduce{maximum, x.buffer(), out.buffer(), split.outer, split.length, split.inner});
  return out;
}

// Sums a gradient over the axes along which its operand was repeated.
Tensor unbroadcast(Tensor gradient, const Shape& shape) {
  for (int back = 1; back <= gradient.rank() && gradient.size() > element_count(shape); ++back) {
    const bool repeated = back > std::ssize(shape) || shape[shape.size() - back] == 1;
    if (repeated && gradient.dim(-back) > 1) gradient = reduce(false, gradient, -back);
  }
  return gradient.view(shape);
}

Tensor elementwise(Formula formula, const Tensor& first, const Tensor& second = {}, double constant = 0) {
  const Tensor a = to_real(first), b = second ? to_real(second) : second;
  require(!b || a.device() == b.device(), "an op was given tensors from different devices");
  return record(evaluate(formula, Part::kValue, a, b, constant), {a, b}, [=](const Tensor& gradient, const Tensor&) {
    for (const auto& [input, part] : {std::pair(a, Part::kSlopeA), std::pair(b, Part::kSlopeB)}) {
      if (!input.requires_grad()) continue;
      const Tensor share = formula == Formula::kAdd ? gradient : evaluate(formula, part, a, b, constant, gradient);
      add_grad(input, unbroadcast(share, input.shape()));
    }
  });
}

}  // namespace

Tensor operator+(const Tensor& a, const Tensor& b) { return elementwise(Formula::kAdd, a, b); }
Tensor operator-(const Tensor& a, const Tensor& b) { return elementwise(Formula::kSubtract, a, b); }
Tensor operator*(const Tensor& a, const Tensor& b) { return elementwise(Formula::kMultiply, a, b); }
Tensor operator/(const Tensor& a, const Tensor& b) { return elementwise(Formula::kDivide, a, b); }
Tensor maximum(const Tensor& a, const Tensor& b) { return elementwise(Formula::kMaximum, a, b); }
Tensor operator+(const Tensor& a, double b) { return elementwise(Formula::kAdd, a, {}, b); }
Tensor operator*(const Tensor& a, double b) { return elementwise(Formula::kMultiply, a, {}, b); }
Tensor maximum(const Tensor& a, double b) { return elementwise(Formula::kMaximum, a, {}, b); }
Tensor pow(const Tensor& a, double exponent) { return elementwise(Formula::kPower, a, {}, exponent); }
Tensor exp(const Tensor& x) { return elementwise(Formula::kExp, x); }
Tensor log(const Tensor& x) { return elementwise(Formula::kLog, x); }
Tensor sqrt(const Tensor& x) { return elementwise(Formula::kSqrt, x); }
Tensor tanh(const Tensor& x) { return elementwise(Formula::kTanh, x); }
Tensor sigmoid(const Tensor& x) { return elementwise(Formula::kSigmoid, x); }

Tensor sum(const Tensor& x, int axis) {
  const Tensor real = to_real(x);
  return record(reduce(false, real, axis), {real}, [=](const Tensor& gradient, const Tensor&) {
    // The slope of x·g by x is g, repeated to the shape of x.
    add_grad(real, evaluate(Formula::kMultiply, Part::kSlopeA, real, gradient, 0));
  });
}

Tensor max(const Tensor& x, int axis) {
  const Tensor real = to_real(x);
  return record(reduce(true, real, axis), {real}, [=](const Tensor& gradient, const Tensor& top) {
    const Tensor chosen = elementwise(Formula::kEqual, real, top);
    add_grad(real, chosen * (gradient / sum(chosen, axis)));
  });
}

Tensor sum(const Tensor& x) { return sum(reshape(x, {x.size()}), 0); }

Tensor log_softmax(const Tensor& x, int axis) {
  const Tensor shifted = x - max(detach(x), axis);
  return shifted - log(sum(exp(shifted), axis));
}

Tensor matmul(const Tensor& a, const Tensor& b, Transpose transpose) {
  const bool first = transpose == Transpose::kFirst, second = transpose == Transpose::kSecond;
  const Tensor left = to_real(a), right = to_real(b);
  expect_shape("matmul's first operand", left, {kAnySize, kAnySize});
  const int64_t m = left.dim(first ? 1 : 0), k = left.dim(first ? 0 : 1);
  expect_shape("matmul's second operand", right, second ? Shape{kAnySize, k} : Shape{k, kAnySize}, left);
  const Tensor out = Tensor::empty(left.device(), {m, right.dim(second ? 0 : 1)}, left.type());
  left.device().run(op::Matmul{left.buffer(), right.buffer(), out.buffer(), m, out.dim(1), k, first, second});
  return record(out, {left, right}, [=](const Tensor& g, const Tensor&) {
    first ? add_product_grad(left, right, false, g, true) : add_product_grad(left, g, false, right, !second);
    second ? add_product_grad(right, g, true, left, false) : add_product_grad(right, left, !first, g, false);
  });
}

Tensor dropout(const Tensor& x, const math::Dropout& dropout) {
  require(dropout.rate >= 0 && dropout.rate < 1, "a dropout rate must be at least 0 and under 1");
  if (dropout.rate == 0) return x;
  expect_numbers("dropout's input", x);
  const Tensor out = Tensor::empty(x.device(), x.shape(), x.type());
  x.device().run(op::Drop{x.buffer(), out.buffer(), x.size(), dropout});
  return record(out, {x},
                [=](const Tensor& gradient, const Tensor&) { add_grad(x, milgrad::dropout(gradient, dropout)); });
}

}  // namespace milgrad
