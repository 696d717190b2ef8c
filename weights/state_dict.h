#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace milgrad {

enum class StoredType { kF64, kF32, kF16, kBf16, kI64, kI32, kI16, kI8, kU8, kBool };

// A tensor as a file holds it: row-major and in PyTorch's axis order. `bytes` may point into a mapped file.
struct StoredTensor {
  StoredType type = StoredType::kF32;
  std::vector<int64_t> shape;
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;  // Keeps `bytes` alive.

  static StoredTensor from_floats(std::vector<int64_t> shape, std::vector<float> values);
  std::vector<float> floats() const;
};

struct StateDict {
  std::string source;  // Where it came from, for messages.
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;

  // The values of `name`. Fails, naming the source, if it is missing, has another shape or is not finite.
  std::vector<float> floats(const std::string& name, const std::vector<int64_t>& shape) const;
};

}  // namespace milgrad
