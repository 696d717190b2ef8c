#pragma once

#include <cstddef>
#include <cstdint>

namespace milgrad {

enum class DType { kF64, kF32, kF16, kBf16, kI32, kU8 };

constexpr size_t size_of(DType type) {
  switch (type) {
    case DType::kF64: return 8;
    case DType::kF16:
    case DType::kBf16: return 2;
    case DType::kU8: return 1;
    default: return 4;
  }
}

constexpr bool is_floating(DType type) { return type != DType::kI32 && type != DType::kU8; }

// Typed memory on a back end's device. An empty buffer stands for an optional argument that was left out.
struct Buffer {
  void* data = nullptr;
  DType type = DType::kF32;

  explicit operator bool() const { return data != nullptr; }
  Buffer operator+(int64_t elements) const { return {static_cast<char*>(data) + elements * size_of(type), type}; }
  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

}  // namespace milgrad
