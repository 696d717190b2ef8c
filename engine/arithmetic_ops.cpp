#include <limits>

#include "milgrad/engine/ops.h"
#include "milgrad/engine/shapes.h"

namespace milgrad {
namespace {

using math::Formula;
using math::Part;
using math::Reduction;

constexpr int kMostAxes = math::Broadcast::kRank;

bool broadcastable(const Shape& a, const Shape& b) {
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const int64_t first = a[a.size() - back], second = b[b.size() - back];
    if (first != second && first != 1 && second != 1) return false;
  }
  return true;
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  Shape out = a.size() >= b.size() ? a : b;
  const Shape& other = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < other.size(); ++i) {
    int64_t& extent = out[out.size() - other.size() + i];
    extent = std::max(extent, other[i]);
  }
  return out;
}

math::Broadcast in_order(int64_t count) { return {{1, 1, 1, count}, {0, 0, 0, 1}}; }

math::Broadcast index_into(const Shape& operand, const Shape& out) {
  require(out.size() <= kMostAxes, "broadcasting takes at most {} axes", kMostAxes);
  math::Broadcast index{{1, 1, 1, 1}, {}};
  int64_t stride = 1;
  int slot = kMostAxes;
  for (size_t back = 1; back <= out.size(); ++back) {
    const int64_t extent = back <= operand.size() ? operand[operand.size() - back] : 1;
    if (out[out.size() - back] == 1) continue;
    --slot;
    index.extent[slot] = out[out.size() - back];
    index.stride[slot] = extent == 1 ? 0 : stride;
    stride *= extent;
  }
  return index;
}

// The operands of an op that works element by element, under the names that its errors use.
struct Operand {
  const char* name;
  const Tensor& tensor;
};

void expect_operand(const char* op, const Operand& x) {
  require(static_cast<bool>(x.tensor), "{}: {} is an empty tensor", op, x.name);
  require(holds_numbers(x.tensor), "{}: {} must be floating-point", op, x.name);
}

void expect_operands(const char* op, const Operand& a, const Operand& b) {
  expect_operand(op, a);
  expect_operand(op, b);
  require(a.tensor.device() == b.tensor.device(), "{}: {} and {} are on different devices", op, a.name, b.name);
  const Shape &first = a.tensor.shape(), &second = b.tensor.shape();
  if (first == second) return;
  if (!broadcastable(first, second)) {
    fail("{}: {} of {} and {} of {} don't broadcast", op, a.name, to_string(first), b.name, to_string(second));
  }
  require(std::max(first.size(), second.size()) <= kMostAxes, "{}: {} and {} can broadcast over {} axes at most", op,
          a.name, b.name, kMostAxes);
}

Tensor evaluate(Formula formula, Part part, const Tensor& a, const Tensor& b, double constant,
                const Tensor& gradient = {}) {
  Tensor out = Tensor::empty(a.device(), b ? broadcast_shape(a.shape(), b.shape()) : a.shape(), a.type());
  const bool flat = !b || a.shape() == b.shape();
  const math::Broadcast a_index = flat ? in_order(out.size()) : index_into(a.shape(), out.shape());
  const math::Broadcast b_index = flat ? in_order(out.size()) : index_into(b.shape(), out.shape());
  a.device().run(op::Elementwise{formula, part, a.buffer(), b.buffer(), gradient.buffer(), out.buffer(), a_index,
                                 b_index, constant, out.size()});
  return out;
}

Tensor reduce(Reduction reduction, const Tensor& x, int axis) {
  const AxisSplit split("reduce: x", x, axis);
  Tensor out = Tensor::empty(x.device(), split.with_length(1), x.type());
  x.device().run(op::Reduce{reduction, x.buffer(), out.buffer(), split.outer, split.length, split.inner});
  return out;
}

Tensor rearrange(const Tensor& x, const Shape& shape, const math::Broadcast& index) {
  Tensor out = Tensor::empty(x.device(), shape, x.device().info().real);
  x.device().run(op::Rearrange{x.buffer(), out.buffer(), index, out.size()});
  return out;
}

// Sums a gradient over the axes along which its operand was repeated.
Tensor unbroadcast(Tensor gradient, const Shape& shape) {
  for (int back = 1; back <= gradient.rank() && gradient.size() > element_count(shape); ++back) {
    const bool repeated = back > std::ssize(shape) || shape[shape.size() - back] == 1;
    if (repeated && gradient.dim(-back) > 1) gradient = reduce(Reduction::kSum, gradient, -back);
  }
  return gradient.view(shape);
}

// Without `second`, the second operand is `constant`.
Tensor elementwise(Formula formula, const Tensor& first, const Tensor& second, double constant = 0) {
  const Tensor a = to_real(first), b = second ? to_real(second) : second;
  return record(evaluate(formula, Part::kValue, a, b, constant), {a, b}, [=](const Tensor& gradient, const Tensor&) {
    for (const auto& [input, part] : {std::pair(a, Part::kSlopeA), std::pair(b, Part::kSlopeB)}) {
      if (!input.requires_grad()) continue;
      const Tensor share = formula == Formula::kAdd ? gradient : evaluate(formula, part, a, b, constant, gradient);
      add_grad(input, unbroadcast(share, input.shape()));
    }
  });
}

Tensor unary(const char* op, Formula formula, const Tensor& x) {
  expect_operand(op, {"x", x});
  return elementwise(formula, x, {});
}

Tensor binary(const char* op, Formula formula, const Tensor& a, const Tensor& b) {
  expect_operands(op, {"a", a}, {"b", b});
  return elementwise(formula, a, b);
}

Tensor binary(const char* op, Formula formula, const Tensor& a, double b) {
  expect_operand(op, {"a", a});
  return elementwise(formula, a, {}, b);
}

// The values of x with no gradient, and as real numbers if they are int32.
Tensor comparable(const Tensor& x) {
  if (holds_indices(x)) return rearrange(x, x.shape(), in_order(x.size()));
  return x ? detach(x) : x;
}

Tensor comparison(const char* op, Formula formula, const Tensor& a, const Tensor& b) {
  return binary(op, formula, comparable(a), comparable(b));
}

Tensor comparison(const char* op, Formula formula, const Tensor& a, double b) {
  return binary(op, formula, comparable(a), b);
}

}  // namespace

Tensor operator+(const Tensor& a, const Tensor& b) { return binary("operator+", Formula::kAdd, a, b); }
Tensor operator-(const Tensor& a, const Tensor& b) { return binary("operator-", Formula::kSubtract, a, b); }
Tensor operator*(const Tensor& a, const Tensor& b) { return binary("operator*", Formula::kMultiply, a, b); }
Tensor operator/(const Tensor& a, const Tensor& b) { return binary("operator/", Formula::kDivide, a, b); }
Tensor maximum(const Tensor& a, const Tensor& b) { return binary("maximum", Formula::kMaximum, a, b); }
Tensor minimum(const Tensor& a, const Tensor& b) { return binary("minimum", Formula::kMinimum, a, b); }

Tensor operator+(const Tensor& a, double b) { return binary("operator+", Formula::kAdd, a, b); }
Tensor operator-(const Tensor& a, double b) { return binary("operator-", Formula::kAdd, a, -b); }
Tensor operator*(const Tensor& a, double b) { return binary("operator*", Formula::kMultiply, a, b); }
Tensor operator/(const Tensor& a, double b) { return binary("operator/", Formula::kMultiply, a, 1 / b); }
Tensor operator-(const Tensor& a) { return binary("operator-", Formula::kMultiply, a, -1.0); }
Tensor maximum(const Tensor& a, double b) { return binary("maximum", Formula::kMaximum, a, b); }
Tensor minimum(const Tensor& a, double b) { return binary("minimum", Formula::kMinimum, a, b); }
Tensor pow(const Tensor& a, double exponent) { return binary("pow", Formula::kPower, a, exponent); }

Tensor operator/(double a, const Tensor& b) {
  expect_numbers("operator/: b", b);
  return pow(b, -1) * a;
}

Tensor exp(const Tensor& x) { return unary("exp", Formula::kExp, x); }
Tensor log(const Tensor& x) { return unary("log", Formula::kLog, x); }
Tensor log1p(const Tensor& x) { return unary("log1p", Formula::kLog1p, x); }
Tensor softplus(const Tensor& x) { return unary("softplus", Formula::kSoftplus, x); }
Tensor sqrt(const Tensor& x) { return unary("sqrt", Formula::kSqrt, x); }
Tensor tanh(const Tensor& x) { return unary("tanh", Formula::kTanh, x); }
Tensor sigmoid(const Tensor& x) { return unary("sigmoid", Formula::kSigmoid, x); }

Tensor relu(const Tensor& x) {
  expect_numbers("relu: x", x);
  return maximum(x, 0);
}

Tensor abs(const Tensor& x) {
  expect_numbers("abs: x", x);
  return maximum(x, -x);
}

Tensor clamp(const Tensor& x, double low, double high) {
  expect_numbers("clamp: x", x);
  require(low <= high, "clamp: low is {}, and must not be above high, {}", low, high);
  return minimum(maximum(x, low), high);
}

Tensor equal(const Tensor& a, const Tensor& b) { return comparison("equal", Formula::kEqual, a, b); }
Tensor less(const Tensor& a, const Tensor& b) { return comparison("less", Formula::kLess, a, b); }
Tensor less_equal(const Tensor& a, const Tensor& b) { return comparison("less_equal", Formula::kLessEqual, a, b); }
Tensor greater(const Tensor& a, const Tensor& b) { return comparison("greater", Formula::kGreater, a, b); }
Tensor greater_equal(const Tensor& a, const Tensor& b) {
  return comparison("greater_equal", Formula::kGreaterEqual, a, b);
}
Tensor not_equal(const Tensor& a, const Tensor& b) { return 1 - comparison("not_equal", Formula::kEqual, a, b); }

Tensor equal(const Tensor& a, double b) { return comparison("equal", Formula::kEqual, a, b); }
Tensor less(const Tensor& a, double b) { return comparison("less", Formula::kLess, a, b); }
Tensor less_equal(const Tensor& a, double b) { return comparison("less_equal", Formula::kLessEqual, a, b); }
Tensor greater(const Tensor& a, double b) { return comparison("greater", Formula::kGreater, a, b); }
Tensor greater_equal(const Tensor& a, double b) { return comparison("greater_equal", Formula::kGreaterEqual, a, b); }
Tensor not_equal(const Tensor& a, double b) { return 1 - comparison("not_equal", Formula::kEqual, a, b); }

Tensor where(const Tensor& any_mask, const Tensor& a, const Tensor& b) {
  const Tensor mask = comparable(any_mask);
  expect_operands("where", {"mask", mask}, {"a", a});
  expect_operands("where", {"mask", mask}, {"b", b});
  expect_operands("where", {"a", a}, {"b", b});
  return elementwise(Formula::kKeepIf, a, mask) + elementwise(Formula::kKeepUnless, b, mask);
}

Tensor where(const Tensor& mask, const Tensor& a, double b) {
  expect_numbers("where: a", a);
  return where(mask, a, Tensor::full(a.device(), {1}, b));
}

Tensor where(const Tensor& mask, double a, const Tensor& b) {
  expect_numbers("where: b", b);
  return where(mask, Tensor::full(b.device(), {1}, a), b);
}

Tensor sum(const Tensor& x, int axis) {
  expect_axis("sum: x", x, axis);
  const Tensor real = to_real(x);
  return record(reduce(Reduction::kSum, real, axis), {real}, [=](const Tensor& gradient, const Tensor&) {
    // The slope of x·g by x is g, repeated to the shape of x.
    add_grad(real, evaluate(Formula::kMultiply, Part::kSlopeA, real, gradient, 0));
  });
}

Tensor max(const Tensor& x, int axis) {
  expect_axis("max: x", x, axis);
  const Tensor real = to_real(x);
  return record(reduce(Reduction::kMax, real, axis), {real}, [=](const Tensor& gradient, const Tensor& top) {
    const Tensor chosen = equal(real, top);
    add_grad(real, chosen * (gradient / sum(chosen, axis)));
  });
}

Tensor sum(const Tensor& x) {
  expect_numbers("sum: x", x);
  return sum(reshape(x, {x.size()}), 0);
}

Tensor mean(const Tensor& x, int axis) {
  expect_axis("mean: x", x, axis);
  return sum(x, axis) / static_cast<double>(x.dim(axis));
}

Tensor mean(const Tensor& x) {
  expect_numbers("mean: x", x);
  return sum(x) / static_cast<double>(x.size());
}

Tensor logsumexp(const Tensor& x, int axis) {
  expect_axis("logsumexp: x", x, axis);
  // The shift is kept finite, so that a line which is all −∞ gives −∞ and not NaN.
  constexpr double kLargest = std::numeric_limits<float>::max();
  const Tensor shift = clamp(max(detach(x), axis), -kLargest, kLargest);
  return log(sum(exp(x - shift), axis)) + shift;
}

Tensor softmax(const Tensor& x, int axis) {
  expect_axis("softmax: x", x, axis);
  const Tensor terms = exp(x - max(detach(x), axis));
  return terms / sum(terms, axis);
}

Tensor log_softmax(const Tensor& x, int axis) {
  expect_axis("log_softmax: x", x, axis);
  const Tensor shifted = x - max(detach(x), axis);
  return shifted - log(sum(exp(shifted), axis));
}

Tensor cumsum(const Tensor& x, int axis, Direction direction) {
  expect_numbers("cumsum: x", x);
  const AxisSplit split("cumsum: x", x, axis);
  const Tensor real = to_real(x), out = Tensor::empty(x.device(), x.shape(), real.type());
  x.device().run(op::Cumsum{direction, real.buffer(), out.buffer(), split.outer, split.length, split.inner});
  const Direction opposite = direction == Direction::kForward ? Direction::kReverse : Direction::kForward;
  return record(out, {real},
                [=](const Tensor& gradient, const Tensor&) { add_grad(real, cumsum(gradient, axis, opposite)); });
}

Tensor expand(const Tensor& x, const Shape& shape) {
  expect_numbers("expand: x", x);
  require(shape.size() <= kMostAxes, "expand: shape has {} axes, and {} is the most", shape.size(), kMostAxes);
  if (!broadcastable(x.shape(), shape) || broadcast_shape(x.shape(), shape) != shape) {
    fail("expand: x of {} can't be repeated to the shape {}", to_string(x.shape()), to_string(shape));
  }
  const Tensor real = to_real(x);
  return record(rearrange(real, shape, index_into(x.shape(), shape)), {real},
                [=](const Tensor& gradient, const Tensor&) { add_grad(real, unbroadcast(gradient, real.shape())); });
}

Tensor permute(const Tensor& x, const std::vector<int>& axes) {
  expect_numbers("permute: x", x);
  const int rank = x.rank();
  require(rank <= kMostAxes, "permute: x has {} axes, and {} is the most", rank, kMostAxes);
  require(std::ssize(axes) == rank, "permute: axes has {} entries, and x has {} axes", axes.size(), rank);
  constexpr int kUnused = -1;
  std::vector<int> inverse(rank, kUnused);
  Shape shape(rank);
  math::Broadcast index{{1, 1, 1, 1}, {}};
  for (int i = 0; i < rank; ++i) {
    const AxisSplit source("permute: x", x, axes[i]);
    require(inverse[source.axis] == kUnused, "permute: axes names axis {} twice", source.axis);
    inverse[source.axis] = i;
    shape[i] = source.length;
    index.extent[kMostAxes - rank + i] = source.length;
    index.stride[kMostAxes - rank + i] = source.inner;
  }
  const Tensor real = to_real(x);
  return record(rearrange(real, shape, index), {real},
                [=](const Tensor& gradient, const Tensor&) { add_grad(real, permute(gradient, inverse)); });
}

Tensor argsort(const Tensor& x, Order order) {
  const Tensor keys = comparable(x);
  expect_numbers("argsort: x", keys);
  if (keys.size() != keys.dim(0))
    fail("argsort: x has the shape {}, and must be a vector or one column", to_string(x.shape()));
  const Tensor column = reshape(order == Order::kDescending ? keys : -keys, {keys.size(), 1});
  return top_k(column, 0, keys.size());
}

Tensor matmul(const Tensor& a, const Tensor& b, Transpose transpose) {
  expect_axis("matmul: a", a, -2);
  const int64_t m = a.dim(transpose == Transpose::kFirst ? -1 : -2),
                k = a.dim(transpose == Transpose::kFirst ? -2 : -1);
  const auto stack_of = [&](int64_t rows, int64_t columns) {
    Shape shape = a.shape();
    shape[shape.size() - 2] = rows;
    shape.back() = columns;
    return shape;
  };
  expect_shape("matmul: b", b, transpose == Transpose::kSecond ? stack_of(kAnySize, k) : stack_of(k, kAnySize), a);
  const int64_t n = b.dim(transpose == Transpose::kSecond ? -2 : -1);
  const Tensor left = to_real(a), right = to_real(b), out = Tensor::empty(a.device(), stack_of(m, n), left.type());
  write_product(left, right, transpose, out, Write::kOver);
  return record(out, {left, right}, [=](const Tensor& gradient, const Tensor&) {
    switch (transpose) {
      case Transpose::kNone:
        add_product_grad(left, gradient, right, Transpose::kSecond);
        add_product_grad(right, left, gradient, Transpose::kFirst);
        break;
      case Transpose::kFirst:
        add_product_grad(left, right, gradient, Transpose::kSecond);
        add_product_grad(right, left, gradient, Transpose::kNone);
        break;
      case Transpose::kSecond:
        add_product_grad(left, gradient, right, Transpose::kNone);
        add_product_grad(right, gradient, left, Transpose::kFirst);
        break;
    }
  });
}

Tensor dropout(const Tensor& x, const math::Dropout& dropout) {
  expect_dropout("dropout", dropout);
  if (dropout.rate == 0) return x;
  expect_numbers("dropout: x", x);
  const Tensor out = Tensor::empty(x.device(), x.shape(), x.type());
  x.device().run(op::Drop{x.buffer(), out.buffer(), x.size(), dropout});
  return record(out, {x},
                [=](const Tensor& gradient, const Tensor&) { add_grad(x, milgrad::dropout(gradient, dropout)); });
}

}  // namespace milgrad
