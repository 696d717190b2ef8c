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

Shape stored_shape(const Shape& s) { return s.size() == 4 ? Shape{s[0], s[3], s[1], s[2]} : s; }

}  // namespace

Parameters::Source stored_source(const StateDict& stored, const std::string& prefix) {
  return [&stored, prefix](const std::string& name, const Shape& shape) {
    std::vector<float> values = stored.floats(prefix + name, stored_shape(shape));
    return shape.size() == 4 && shape[1] > 1 ? transpose_each(values, shape[3], shape[1] * shape[2])
                                             : std::move(values);
  };
}

StoredTensor to_stored(const Tensor& tensor) {
  const Shape& s = tensor.shape();
  return StoredTensor::from_floats(
      stored_shape(s), s.size() == 4 ? transpose_each(tensor.floats(), s[1] * s[2], s[3]) : tensor.floats());
}

void store(const Parameters& parameters, StateDict& into, const std::string& prefix) {
  for (const auto& [name, tensor] : parameters.all()) into.tensors[prefix + name] = to_stored(tensor);
}

void load(const Parameters& parameters, const StateDict& from, const std::string& prefix) {
  for (const auto& [name, tensor] : parameters.all()) tensor.assign(*stored_source(from, prefix)(name, tensor.shape()));
}

}  // namespace milgrad
