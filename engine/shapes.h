#pragma once

#include <algorithm>

#include "milgrad/engine/tensor.h"
#include "milgrad/kernels/error.h"

// The checks that ops make of their inputs. Kernels rely on them. `what` names the op and the argument: "matmul: b".
namespace milgrad {

constexpr int64_t kAnySize = -1;

inline bool holds_numbers(const Tensor& x) {
  return x && (x.type() == x.device().info().real || x.type() == x.device().info().storage);
}
inline bool holds_indices(const Tensor& x) { return x && x.type() == DType::kI32; }

inline void expect_given(const char* what, const Tensor& x) {
  require(static_cast<bool>(x), "{} is an empty tensor", what);
}

inline void expect_numbers(const char* what, const Tensor& x) {
  expect_given(what, x);
  require(holds_numbers(x), "{} must be floating-point", what);
}

// Of any type. If `beside` is given, `x` must be on its device.
inline void expect_extents(const char* what, const Tensor& x, const Shape& shape, const Tensor& beside) {
  expect_given(what, x);
  const auto fits = [](int64_t extent, int64_t wanted) { return wanted == kAnySize || extent == wanted; };
  if (!std::ranges::equal(x.shape(), shape, fits)) {
    fail("{} has the shape {}, not {} (-1 is any size)", what, to_string(x.shape()), to_string(shape));
  }
  require(!beside || x.device() == beside.device(), "{} is on another device", what);
}

inline void expect_shape(const char* what, const Tensor& x, const Shape& shape, const Tensor& beside = {}) {
  expect_extents(what, x, shape, beside);
  expect_numbers(what, x);
}

inline void expect_indices(const char* what, const Tensor& x, const Shape& shape, const Tensor& beside = {}) {
  expect_extents(what, x, shape, beside);
  require(holds_indices(x), "{} must be int32", what);
}

// Returns the axis counted from the first. A negative one counts from the last.
inline int checked_axis(const char* what, const Tensor& x, int axis) {
  expect_given(what, x);
  if (axis < -x.rank() || axis >= x.rank())
    fail("{} has the shape {}, and no axis {}", what, to_string(x.shape()), axis);
  return axis < 0 ? axis + x.rank() : axis;
}

inline void expect_axis(const char* what, const Tensor& x, int axis) {
  expect_numbers(what, x);
  checked_axis(what, x, axis);
}

inline void expect_dropout(const char* op, const math::Dropout& dropout) {
  require(dropout.rate >= 0 && dropout.rate < 1, "{}: the dropout rate must be at least 0 and under 1, not {}", op,
          dropout.rate);
}

// A tensor seen as [outer, length, inner] around one axis.
struct AxisSplit {
  int axis;
  Shape shape;
  int64_t outer, length, inner;

  AxisSplit(const char* what, const Tensor& x, int any_axis)
      : axis(checked_axis(what, x, any_axis)),
        shape(x.shape()),
        outer(element_count({shape.begin(), shape.begin() + axis})),
        length(shape[axis]),
        inner(x.size() / outer / length) {}

  Shape with_length(int64_t new_length) const {
    Shape result = shape;
    result[axis] = new_length;
    return result;
  }
};

}  // namespace milgrad
