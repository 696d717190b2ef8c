#pragma once

#include "milgrad/engine/tensor.h"

namespace milgrad {

// Makes `output` a differentiable result of `inputs`, of which any may be empty. This is all that an op needs.
Tensor record(Tensor output, std::vector<Tensor> inputs, Backward backward);

// Called after each op of a backward pass, with a test of whether the pass will add no more to a leaf's gradient.
using IsWhole = std::function<bool(const Tensor& leaf)>;
using GradientWatcher = std::function<void(const IsWhole&)>;

// Adds to the gradient of every leaf that `root` depends on, and frees the graph as it goes. The seed defaults to ones.
void backward(const Tensor& root, Tensor seed = {}, const GradientWatcher& watcher = {});

// For backward closures. It does nothing for an input that needs no gradient.
void add_grad(const Tensor& input, Tensor gradient);

// Which operand of a matrix product is transposed.
enum class Transpose { kNone, kFirst, kSecond };

// The same for a gradient that is the product of `a` and `b`, which are matrices or stacks of them.
void add_product_grad(const Tensor& input, const Tensor& a, const Tensor& b, Transpose transpose);

// Writes that product to `out`, or adds it, with no checks and no record.
enum class Write { kOver, kAdd };
void write_product(const Tensor& a, const Tensor& b, Transpose transpose, const Tensor& out, Write write);

// Whether a gradient is the ones that backward() began with, by which an op need not multiply.
bool is_default_seed(const Tensor& gradient);

// For kernels that add to a gradient themselves. It starts as zeros, unless the caller takes `is_new` and writes it
// all.
Tensor grad_sink(const Tensor& input, bool* is_new = nullptr);

// A gradient that may be changed in place: itself if nothing else refers to it, or else a copy.
Tensor writable(Tensor gradient);

bool grad_enabled();

// Turns recording off, or on again, for this thread while it lives.
class GradMode {
 public:
  explicit GradMode(bool enabled);
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode();

 private:
  bool outer_;
};

// network(x), taking `chunk` rows at a time and keeping no activations: the backward pass computes each chunk again.
// The rows must not affect one another. Gradients reach the network's parameters, but not `x`.
Tensor recompute(const std::function<Tensor(const Tensor&)>& network, const Tensor& x, int64_t chunk);

}  // namespace milgrad
