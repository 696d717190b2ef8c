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
Tensor maximum(const Tensor& a, const Tensor& b);

Tensor operator+(const Tensor& a, double b);
Tensor operator*(const Tensor& a, double b);
Tensor maximum(const Tensor& a, double b);
Tensor pow(const Tensor& a, double exponent);
inline Tensor operator-(const Tensor& a) { return a * -1.0; }
inline Tensor operator+(double a, const Tensor& b) { return b + a; }
inline Tensor operator-(const Tensor& a, double b) { return a + -b; }
inline Tensor operator-(double a, const Tensor& b) { return -b + a; }
inline Tensor operator*(double a, const Tensor& b) { return b * a; }
inline Tensor operator/(const Tensor& a, double b) { return a * (1 / b); }
inline Tensor operator/(double a, const Tensor& b) { return pow(b, -1) * a; }

Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
inline Tensor relu(const Tensor& x) { return maximum(x, 0); }
inline Tensor abs(const Tensor& x) { return maximum(x, -x); }

// With an axis, they keep it at length one. Equal maxima share the gradient.
Tensor sum(const Tensor& x, int axis);
Tensor max(const Tensor& x, int axis);
Tensor sum(const Tensor& x);
inline Tensor mean(const Tensor& x, int axis) { return sum(x, axis) / static_cast<double>(x.dim(axis)); }
inline Tensor mean(const Tensor& x) { return sum(x) / static_cast<double>(x.size()); }
Tensor log_softmax(const Tensor& x, int axis);

enum class Transpose { kNone, kFirst, kSecond };
Tensor matmul(const Tensor& a, const Tensor& b, Transpose transpose = Transpose::kNone);

// These keep the type of their input.
Tensor reshape(const Tensor& x, Shape shape);
Tensor slice(const Tensor& x, int axis, int64_t first, int64_t count);
Tensor dropout(const Tensor& x, const math::Dropout& dropout);
inline Tensor detach(const Tensor& x) { return x.view(x.shape()); }

// It keeps the type of its parts if they share one, which may be int32.
Tensor concat(const std::vector<Tensor>& parts, int axis);
// The rows of a matrix at the int32 `indices`.
Tensor gather(const Tensor& x, const Tensor& indices);
// [labels, classes], with a 1 at each of the int32 `labels`.
Tensor one_hot(const Tensor& labels, int64_t classes);

Tensor to_real(const Tensor& x);
Tensor to_storage(const Tensor& x);

// Indices, with no gradient. Rows rank by one column of `scores`, and then by index; the bottom ones come worst first.
Tensor top_k(const Tensor& scores, int64_t column, int64_t top, int64_t bottom = 0);
// For each pair, `count` of the int32 `items` without replacement; all in one tensor.
struct Draw {
  Tensor items;
  int64_t count;
  math::RandomStream stream;
};
Tensor sample(const std::vector<Draw>& draws);

}  // namespace milgrad
