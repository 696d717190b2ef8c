#pragma once

#include <algorithm>

#include "milgrad/engine/tensor.h"
#include "milgrad/kernels/error.h"

// The checks that ops make of their inputs. Kernels rely on them.
namespace milgrad {

constexpr int64_t kAnySize = -1;

inline void expect_numbers(const char* what, const Tensor& x) {
  require(x.type() == x.device().info().real || x.type() == x.device().info().storage, "{} must be floating-point",
          what);
}

// If `beside` is given, `x` must be on its device.
inline void expect_shape(const char* what, const Tensor& x, const Shape& shape, const Tensor& beside = {},
                         bool indices = false) {
  if (!std::ranges::equal(x.shape(), shape,
                          [](int64_t is, int64_t wanted) { return wanted == kAnySize || is == wanted; })) {
    fail("{} has the shape {}, not {} (-1 is any size)", what, to_string(x.shape()), to_string(shape));
  }
  require(!beside || x.device() == beside.device(), "{} is on another device", what);
  indices ? require(x.type() == DType::kI32, "{} must be int32", what) : expect_numbers(what, x);
}

// A tensor seen as [outer, length, inner] around one axis, which may count from the end.
struct AxisSplit {
  Shape shape;
  int axis;
  int64_t outer, length, inner;

  AxisSplit(const Tensor& x, int any_axis) : shape(x.shape()), axis(any_axis < 0 ? any_axis + x.rank() : any_axis) {
    if (axis < 0 || axis >= x.rank()) fail("a tensor of {} has no axis {}", to_string(shape), any_axis);
    outer = element_count({shape.begin(), shape.begin() + axis});
    length = shape[axis];
    inner = x.size() / outer / length;
  }

  Shape with_length(int64_t new_length) const {
    Shape result = shape;
    result[axis] = new_length;
    return result;
  }
};

}  // namespace milgrad
