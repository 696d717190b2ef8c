#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace milgrad {

enum class StoredType { kF64, kF32, kF16, kBf16, kI64, kI32, kI16, kI8, kU8, kBool };

size_t element_size(StoredType type);
const char* type_name(StoredType type);  // As safetensors spells it: "F32".

// The product of `shape`, or -1 if an extent is negative, or there are over 8 axes or 2^40 elements.
int64_t checked_count(const std::vector<int64_t>& shape);

// A tensor as a file holds it: row-major and in PyTorch's axis order. `bytes` may point into a mapped file.
struct StoredTensor {
  StoredType type = StoredType::kF32;
  std::vector<int64_t> shape;
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;  // Keeps `bytes` alive.

  static StoredTensor from_floats(std::vector<int64_t> shape, std::vector<float> values);
  int64_t count() const { return static_cast<int64_t>(bytes.size() / element_size(type)); }
  std::vector<float> floats() const;
  void copy_floats(float* out) const;  // `out` has room for count() values.
};

struct StateDict {
  std::string source;  // Where it came from, for messages.
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;

  // The values of `name`. Fails, naming the source, if it is missing, has another shape or is not finite.
  std::vector<float> floats(const std::string& name, const std::vector<int64_t>& shape) const;
};

// 32 hexadecimal digits that depend on the tensors' names, shapes and values, and not on the container or the metadata.
std::string fingerprint(const StateDict& state);

// The index of the first NaN or infinity, or -1.
int64_t first_non_finite(std::span<const float> values);

}  // namespace milgrad
