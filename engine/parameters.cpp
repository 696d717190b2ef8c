#include "milgrad/engine/parameters.h"

#include <algorithm>

#include "milgrad/kernels/error.h"

namespace milgrad {

Tensor Parameters::add(const std::string& name, const Shape& shape, const Init& init) {
  return add_statistic(name, shape, init).require_grad();
}

Tensor Parameters::add_statistic(const std::string& name, const Shape& shape, const Init& init) {
  require(std::ranges::count(all_, name, &NamedTensor::name) == 0, "two parameters are named {}", name);
  std::optional<std::vector<float>> values = source_ ? source_(name, shape) : std::nullopt;
  if (!values) {
    Random random = random_.fork(all_.size());
    values.emplace(element_count(shape));
    for (float& value : *values)
      value = init.offset + init.spread * (init.normal ? random.normal() : random.uniform(-1, 1));
  }
  return all_.emplace_back(NamedTensor{name, Tensor::from(device_, shape, *values)}).tensor;
}

std::vector<NamedTensor> Parameters::trained() const {
  std::vector<NamedTensor> result = all_;
  std::erase_if(result, [](const NamedTensor& entry) { return !entry.tensor.requires_grad(); });
  return result;
}

int64_t Parameters::trained_size() const {
  int64_t size = 0;
  for (const NamedTensor& entry : trained()) size += entry.tensor.size();
  return size;
}

void Parameters::snapshot(std::vector<Tensor>& into) const {
  into.resize(all_.size());
  for (size_t i = 0; i < all_.size(); ++i) {
    if (!into[i]) into[i] = Tensor::resident(device_, all_[i].tensor.shape(), all_[i].tensor.type());
    into[i].copy_from(all_[i].tensor);
  }
}

void Parameters::restore(const std::vector<Tensor>& snapshot) const {
  for (size_t i = 0; i < all_.size(); ++i) all_[i].tensor.copy_from(snapshot.at(i));
}

}  // namespace milgrad
