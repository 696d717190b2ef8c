#pragma once

#include "milgrad/engine/autograd.h"

// General differentiable ops, enough to compose a new loss. Results have the device's real type unless they say
// otherwise.
namespace milgrad {

// Binary ops broadcast as NumPy's do, over up to four axes.
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
// At a tie, b gets the gradient.
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, const Tensor& b);

Tensor operator+(const Tensor& a, double b);
Tensor operator*(const Tensor& a, double b);
Tensor maximum(const Tensor& a, double b);
Tensor minimum(const Tensor& a, double b);
Tensor pow(const Tensor& a, double exponent);
Tensor operator-(const Tensor& a);
inline Tensor operator+(double a, const Tensor& b) { return b + a; }
Tensor operator-(const Tensor& a, double b);
inline Tensor operator-(double a, const Tensor& b) { return -b + a; }
inline Tensor operator*(double a, const Tensor& b) { return b * a; }
Tensor operator/(const Tensor& a, double b);
Tensor operator/(double a, const Tensor& b);

Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor clamp(const Tensor& x, double low, double high);

// Masks of 1 and 0, with no gradient. Operands may be int32 too. Only not_equal is true of NaN.
Tensor equal(const Tensor& a, const Tensor& b);
Tensor not_equal(const Tensor& a, const Tensor& b);
Tensor less(const Tensor& a, const Tensor& b);
Tensor less_equal(const Tensor& a, const Tensor& b);
Tensor greater(const Tensor& a, const Tensor& b);
Tensor greater_equal(const Tensor& a, const Tensor& b);
Tensor equal(const Tensor& a, double b);
Tensor not_equal(const Tensor& a, double b);
Tensor less(const Tensor& a, double b);
Tensor less_equal(const Tensor& a, double b);
Tensor greater(const Tensor& a, double b);
Tensor greater_equal(const Tensor& a, double b);

// a where the mask is not 0, and b elsewhere. NaN or infinity on the other side does not reach the result.
Tensor where(const Tensor& mask, const Tensor& a, const Tensor& b);
Tensor where(const Tensor& mask, const Tensor& a, double b);
Tensor where(const Tensor& mask, double a, const Tensor& b);

// With an axis, they keep it at length one. Equal maxima share the gradient.
Tensor sum(const Tensor& x, int axis);
Tensor max(const Tensor& x, int axis);
Tensor sum(const Tensor& x);
Tensor mean(const Tensor& x, int axis);
Tensor mean(const Tensor& x);
Tensor logsumexp(const Tensor& x, int axis);

// These keep the shape.
Tensor softmax(const Tensor& x, int axis);
Tensor log_softmax(const Tensor& x, int axis);
using math::Direction;
Tensor cumsum(const Tensor& x, int axis, Direction direction = Direction::kForward);

// Repeats x along its axes of length one, and along new first axes. Both take up to four axes, and copy.
Tensor expand(const Tensor& x, const Shape& shape);
// Axis i of the result is axes[i] of x.
Tensor permute(const Tensor& x, const std::vector<int>& axes);

// Of matrices, or of stacks of them whose leading axes are the same.
Tensor matmul(const Tensor& a, const Tensor& b, Transpose transpose = Transpose::kNone);

// These keep the type of their input.
Tensor reshape(const Tensor& x, Shape shape);
Tensor slice(const Tensor& x, int axis, int64_t first, int64_t count);
Tensor dropout(const Tensor& x, const math::Dropout& dropout);
inline Tensor detach(const Tensor& x) { return x.detached_view(0, x.shape()); }

// It keeps the type of its parts if they share one, which may be int32.
Tensor concat(const std::vector<Tensor>& parts, int axis);
// The rows of x, along its first axis, at the int32 `indices`.
Tensor gather(const Tensor& x, const Tensor& indices);
// [labels, classes], with a 1 at each of the int32 `labels`.
Tensor one_hot(const Tensor& labels, int64_t classes);

Tensor to_real(const Tensor& x);
Tensor to_storage(const Tensor& x);

// Indices, with no gradient. Rows rank by one column of `scores`, and then by index; the bottom ones come worst first.
Tensor top_k(const Tensor& scores, int64_t column, int64_t top, int64_t bottom = 0);
// The int32 indices that sort a vector or one column, which may be int32 itself. Ties keep their order.
enum class Order { kAscending, kDescending };
Tensor argsort(const Tensor& x, Order order = Order::kAscending);
// For each pair, `count` of the int32 `items` without replacement; all in one tensor.
struct Draw {
  Tensor items;
  int64_t count;
  math::RandomStream stream;
};
Tensor sample(const std::vector<Draw>& draws);

}  // namespace milgrad
