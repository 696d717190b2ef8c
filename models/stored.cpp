#include "milgrad/models/stored.h"

namespace milgrad {
namespace {

// Transposes each of the [rows, columns] matrices that `values` is made of.
std::vector<float> transpose_each(const std::vector<float>& values, int64_t rows, int64_t columns) {
  std::vector<float> result(values.size());
  for (size_t first = 0; first < values.size(); first += rows * columns) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) result[first + j * rows + i] = values[first + i * columns + j];
    }
  }
  return result;
}

// Files hold a convolution's weights as PyTorch does, with the input channels second. Ours have them last.
Shape stored_shape(const Shape& shape) {
  if (shape.size() != 4) return shape;
  return {shape[0], shape[3], shape[1], shape[2]};
}

}  // namespace

Parameters::Source stored_source(const StateDict& stored, const std::string& prefix) {
  return [&stored, prefix](const std::string& name, const Shape& shape) {
    std::vector<float> values = stored.floats(prefix + name, stored_shape(shape));
    if (shape.size() == 4 && shape[1] > 1) return transpose_each(values, shape[3], shape[1] * shape[2]);
    return values;
  };
}

StoredTensor to_stored(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  std::vector<float> values = tensor.floats();
  if (shape.size() == 4) values = transpose_each(values, shape[1] * shape[2], shape[3]);
  return StoredTensor::from_floats(stored_shape(shape), std::move(values));
}

void store(const Parameters& parameters, StateDict& into, const std::string& prefix) {
  for (const auto& [name, tensor] : parameters.all()) into.tensors[prefix + name] = to_stored(tensor);
}

void load(const Parameters& parameters, const StateDict& from, const std::string& prefix) {
  for (const auto& [name, tensor] : parameters.all()) tensor.assign(*stored_source(from, prefix)(name, tensor.shape()));
}

}  // namespace milgrad
