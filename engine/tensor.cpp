#include "milgrad/engine/tensor.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

size_t checked_bytes(const Shape& shape, DType type) {
  constexpr double kMostBytes = 1e15;  // Past any memory, and still exact in a double.
  double bytes = size_of(type);
  for (const int64_t extent : shape) bytes *= std::max<int64_t>(extent, 0);
  if (bytes < 1 || bytes > kMostBytes) fail("a tensor can't have the shape {}", to_string(shape));
  return bytes;
}

template <class Stored>
std::vector<Stored> download_all(const Tensor& tensor) {
  std::vector<Stored> stored(tensor.size());
  tensor.device().backend().download(stored.data(), tensor.buffer().data, tensor.bytes());
  return stored;
}

template <class Value>
void upload_all(const Tensor& tensor, std::span<const Value> values) {
  require(std::ssize(values) == tensor.size(), "{} values don't fill a tensor of {}", values.size(), tensor.size());
  const Device& device = tensor.device();
  if (tensor.type() != device.info().real) {
    const Tensor real = Tensor::empty(device, tensor.shape(), device.info().real);
    upload_all(real, values);
    return tensor.copy_from(real);
  }
  using Other = std::conditional_t<std::is_same_v<Value, float>, double, float>;
  const bool same = size_of(tensor.type()) == sizeof(Value);
  const auto converted = same ? std::vector<Other>() : std::vector<Other>(values.begin(), values.end());
  device.backend().upload(tensor.buffer().data, same ? static_cast<const void*>(values.data()) : converted.data(),
                          tensor.bytes());
}

}  // namespace

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

std::string to_string(const Shape& shape) { return fmt::format("{}", shape); }

Tensor Tensor::wrap(const Device& device, Shape shape, DType type, std::shared_ptr<void> memory) {
  Tensor tensor;
  tensor.node_ = std::make_shared<Node>(Node{device, std::move(shape), type, std::move(memory)});
  return tensor;
}

Tensor Tensor::empty(const Device& device, Shape shape, DType type) {
  std::shared_ptr<void> memory = device.pool().take(checked_bytes(shape, type));
  return wrap(device, std::move(shape), type, std::move(memory));
}

Tensor Tensor::resident(const Device& device, Shape shape, DType type) {
  std::shared_ptr<void> memory = device.backend().allocate(checked_bytes(shape, type));
  return wrap(device, std::move(shape), type, std::move(memory));
}

Tensor Tensor::full(const Device& device, Shape shape, double value) {
  Tensor tensor = empty(device, std::move(shape), device.info().real);
  tensor.fill(value);
  return tensor;
}

Tensor Tensor::from(const Device& device, Shape shape, std::span<const float> values) {
  Tensor tensor = resident(device, std::move(shape), device.info().real);
  tensor.assign(values);
  return tensor;
}

Tensor Tensor::from_doubles(const Device& device, Shape shape, std::span<const double> values) {
  Tensor tensor = resident(device, std::move(shape), device.info().real);
  tensor.assign_doubles(values);
  return tensor;
}

Tensor Tensor::from_indices(const Device& device, std::span<const int32_t> indices) {
  Tensor tensor = resident(device, {std::ssize(indices)}, DType::kI32);
  device.backend().upload(tensor.buffer().data, indices.data(), tensor.bytes());
  return tensor;
}

Node& Tensor::node() const {
  require(node_ != nullptr, "an empty tensor was used");
  return *node_;
}

const Device& Tensor::device() const { return node().device; }
const Shape& Tensor::shape() const { return node().shape; }
DType Tensor::type() const { return node().type; }

int64_t Tensor::dim(int axis) const {
  if (axis < -rank() || axis >= rank()) fail("dim: a tensor of {} has no axis {}", to_string(shape()), axis);
  return shape()[axis < 0 ? axis + rank() : axis];
}

Buffer Tensor::buffer() const { return node_ ? Buffer{node_->memory.get(), node_->type} : Buffer{}; }
bool Tensor::requires_grad() const { return node_ && node_->requires_grad; }
Tensor Tensor::grad() const { return node().grad; }
bool Tensor::sole_owner() const { return node_.use_count() == 1 && node_->memory.use_count() == 1; }

const Tensor& Tensor::require_grad() const {
  node().requires_grad = true;
  return *this;
}

void Tensor::discard() const { node().memory.reset(); }

const Tensor& Tensor::freeze() const {
  node().cache = std::make_unique<op::WeightCache>();
  return *this;
}

Tensor Tensor::detached_view(int64_t offset, Shape shape) const {
  if (offset < 0 || offset * size_of(type()) + checked_bytes(shape, type()) > bytes()) {
    fail("view: {} from element {} is outside a tensor of {}", to_string(shape), offset, to_string(this->shape()));
  }
  Tensor part = wrap(device(), std::move(shape), type(), {node_->memory, (buffer() + offset).data});
  // So that writing through the view keeps a parameter's 16-bit copy in step.
  if (node_->shadow) part.node_->shadow = node_->shadow.detached_view(offset, part.shape());
  return part;
}

Tensor Tensor::as(DType type) const {
  if (!node_ || type == node_->type) return *this;
  if (node_->shadow && node_->shadow.type() == type) return node_->shadow;
  Tensor converted = empty(device(), shape(), type);
  converted.copy_from(*this);
  return converted;
}

void Tensor::fill(double value) const {
  require(is_floating(type()), "fill: the tensor must be floating-point");
  device().run(op::Fill{buffer(), size(), value});
  if (node_->shadow) node_->shadow.copy_from(*this);
}

void Tensor::copy_from(const Tensor& source, bool accumulate) const {
  require(source.size() == size(), "copy_from: source has {} values, not {}", source.size(), size());
  require(source.device() == device(), "copy_from: source is on another device");
  const bool both_indices = type() == DType::kI32 && source.type() == DType::kI32;
  require((is_floating(type()) && is_floating(source.type())) || (both_indices && !accumulate),
          "copy_from: source and destination must both be floating-point, or both int32 for a plain copy");
  device().run(op::Copy{source.buffer(), buffer(), 1, size(), size(), size(), accumulate});
  if (node_->shadow) node_->shadow.copy_from(*this);
}

void Tensor::assign(std::span<const float> values) const {
  upload_all(*this, values);
  if (node_->shadow) node_->shadow.copy_from(*this);
}

void Tensor::assign_doubles(std::span<const double> values) const {
  upload_all(*this, values);
  if (node_->shadow) node_->shadow.copy_from(*this);
}

void Tensor::read(std::span<float> out) const {
  require(std::ssize(out) == size(), "{} values were asked of a tensor of {}", out.size(), size());
  if (device().info().real != DType::kF32 || !is_floating(type())) {
    std::ranges::copy(values(), out.begin());
    return;
  }
  device().backend().download(out.data(), as(DType::kF32).buffer().data, out.size_bytes());
}

std::vector<float> Tensor::floats() const {
  std::vector<float> out(size());
  read(out);
  return out;
}

std::vector<double> Tensor::values() const {
  const auto widen = [](const auto& stored) { return std::vector<double>(stored.begin(), stored.end()); };
  switch (type()) {
    case DType::kF64: return download_all<double>(*this);
    case DType::kI32: return widen(download_all<int32_t>(*this));
    case DType::kU8: return widen(download_all<uint8_t>(*this));
    default: return widen(download_all<float>(as(DType::kF32)));
  }
}

double Tensor::item() const {
  require(size() == 1, "item() needs a tensor of one element, not {}", size());
  return values()[0];
}

}  // namespace milgrad
