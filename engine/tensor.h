#pragma once

#include <span>
#include <string>
#include <vector>

#include "milgrad/engine/device.h"

namespace milgrad {

using Shape = std::vector<int64_t>;

int64_t element_count(const Shape& shape);
std::string to_string(const Shape& shape);

struct Node;

// A dense row-major array on a device, and its place in the autograd graph. Copies refer to the same array.
class Tensor {
 public:
  Tensor() = default;

  // From the pool, for activations.
  static Tensor empty(const Device& device, Shape shape, DType type);
  static Tensor full(const Device& device, Shape shape, double value);

  // With memory of their own, for what outlives a step. Numbers become the device's real type.
  static Tensor resident(const Device& device, Shape shape, DType type);
  static Tensor from(const Device& device, Shape shape, std::span<const float> values);
  static Tensor from_doubles(const Device& device, Shape shape, std::span<const double> values);
  static Tensor from_indices(const Device& device, std::span<const int32_t> indices);
  // Over memory that is on the device already.
  static Tensor wrap(const Device& device, Shape shape, DType type, std::shared_ptr<void> memory);

  explicit operator bool() const { return node_ != nullptr; }
  const Device& device() const;
  const Shape& shape() const;
  int64_t rank() const { return std::ssize(shape()); }
  int64_t dim(int axis) const;  // A negative axis counts from the last.
  int64_t size() const { return element_count(shape()); }
  DType type() const;
  size_t bytes() const { return size() * size_of(type()); }
  Buffer buffer() const;  // Empty if this tensor is.

  // A view shares the memory from element `offset` on, and a clone has its own. Gradients pass through both.
  Tensor view(int64_t offset, Shape shape) const;
  Tensor view(Shape shape) const { return view(0, std::move(shape)); }
  Tensor clone() const;

  // These work on memory, outside the autograd graph. A model calls to_real() or to_storage(), not as().
  Tensor detached_view(int64_t offset, Shape shape) const;
  Tensor as(DType type) const;  // Itself, if it has that type.
  void fill(double value) const;
  void copy_from(const Tensor& source, bool accumulate = false) const;
  void add_from(const Tensor& source) const { copy_from(source, /*accumulate=*/true); }

  // These wait for the device.
  void assign(std::span<const float> values) const;
  void assign_doubles(std::span<const double> values) const;
  void read(std::span<float> out) const;
  std::vector<float> floats() const;
  std::vector<double> values() const;  // Of any type, indices too.
  double item() const;

  bool requires_grad() const;
  const Tensor& require_grad() const;
  Tensor grad() const;  // Empty until a backward pass reaches it.
  // Promises that weights will never change, so that the back end may keep them in a form of its own.
  const Tensor& freeze() const;

  // Frees the values and keeps the place in the graph. Neither a later op nor a backward pass may read them.
  void discard() const;

  Node& node() const;
  bool sole_owner() const;  // Whether writing to it can't be seen through another tensor.

 private:
  std::shared_ptr<Node> node_;
};

// Gets the gradient of an op's output, and the output. It passes each input its share with add_grad().
using Backward = std::function<void(Tensor gradient, const Tensor& output)>;

struct Node {
  Device device;
  Shape shape;
  DType type;
  std::shared_ptr<void> memory;

  bool requires_grad = false;
  uint64_t serial = 0;  // Counts recorded ops. A leaf has 0.
  uint64_t order = 0;   // Backward passes run by falling (order, serial). An op may lower it as far as its inputs'.
  std::vector<Tensor> inputs;
  Backward backward;
  Tensor grad;

  // Of a parameter under an optimiser: `grad` is part of a flat buffer, and so is its copy in the storage type.
  bool flat = false;
  Tensor shadow;
  std::unique_ptr<op::WeightCache> cache;
};

}  // namespace milgrad
