#include "milgrad/weights/state_dict.h"

#include <fmt/ranges.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/files/mapped_file.h"

namespace milgrad {
namespace {

static_assert(std::endian::native == std::endian::little, "weight files are read in place");

constexpr uint32_t kFloatExponent = 0x7f800000;
constexpr uint32_t kFloatExponentOne = 0x00800000;
constexpr int64_t kMostElements = int64_t{1} << 40;
constexpr size_t kMostStoredAxes = 8;

float widen_half(uint16_t half) {
  constexpr uint32_t kSign = 0x8000, kExponent = 0x7c00;
  constexpr int kExtraFractionBits = 13;
  const uint32_t sign = (half & kSign) << 16;
  const uint32_t magnitude = (half & ~kSign) << kExtraFractionBits;
  // Scaling moves the exponent's bias from 15 to 127, and normalises subnormals with it.
  const uint32_t finite = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
  const bool is_finite = (half & kExponent) != kExponent;
  return std::bit_cast<float>(sign | finite | (is_finite ? 0 : kFloatExponent));
}

float widen_bfloat(uint16_t value) { return std::bit_cast<float>(uint32_t{value} << 16); }

// Files don't align their tensors, hence memcpy.
template <class T, class Widen = std::identity>
void widen_all(std::span<const std::byte> bytes, float* out, Widen widen = {}) {
  for (size_t i = 0; i < bytes.size() / sizeof(T); ++i) {
    T value;
    std::memcpy(&value, bytes.data() + i * sizeof(T), sizeof(T));
    out[i] = static_cast<float>(widen(value));
  }
}

}  // namespace

size_t element_size(StoredType type) { return std::array{8, 4, 2, 2, 8, 4, 2, 1, 1, 1}.at(static_cast<size_t>(type)); }

const char* type_name(StoredType type) {
  return std::array{"F64", "F32", "F16", "BF16", "I64", "I32", "I16", "I8", "U8", "BOOL"}.at(static_cast<size_t>(type));
}

int64_t checked_count(const std::vector<int64_t>& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || extent > kMostElements) return -1;
    const bool overflows = __builtin_mul_overflow(count, extent, &count);
    if (overflows || count > kMostElements) return -1;
  }
  return shape.size() <= kMostStoredAxes ? count : -1;
}

StoredTensor StoredTensor::from_floats(std::vector<int64_t> shape, std::vector<float> values) {
  require(checked_count(shape) == std::ssize(values), "{} values don't fill the shape [{}]", values.size(),
          fmt::join(shape, ", "));
  const auto held = std::make_shared<const std::vector<float>>(std::move(values));
  return {StoredType::kF32, std::move(shape), std::as_bytes(std::span(*held)), held};
}

void StoredTensor::copy_floats(float* out) const {
  switch (type) {
    case StoredType::kF64: return widen_all<double>(bytes, out);
    case StoredType::kF32: return widen_all<float>(bytes, out);
    case StoredType::kF16: return widen_all<uint16_t>(bytes, out, [](uint16_t v) { return widen_half(v); });
    case StoredType::kBf16: return widen_all<uint16_t>(bytes, out, [](uint16_t v) { return widen_bfloat(v); });
    case StoredType::kI64: return widen_all<int64_t>(bytes, out);
    case StoredType::kI32: return widen_all<int32_t>(bytes, out);
    case StoredType::kI16: return widen_all<int16_t>(bytes, out);
    case StoredType::kI8: return widen_all<int8_t>(bytes, out);
    case StoredType::kU8:
    case StoredType::kBool: return widen_all<uint8_t>(bytes, out);
  }
}

std::vector<float> StoredTensor::floats() const {
  std::vector<float> values(count());
  copy_floats(values.data());
  release_mapped_pages(owner);  // A large model would otherwise be held twice.
  return values;
}

std::vector<float> StateDict::floats(const std::string& name, const std::vector<int64_t>& shape) const {
  const auto found = tensors.find(name);
  require(found != tensors.end(), "{}: no tensor named '{}'; these are not weights for this model", source, name);
  require(found->second.shape == shape, "{}: '{}' has shape [{}], and this model needs [{}]", source, name,
          fmt::join(found->second.shape, ", "), fmt::join(shape, ", "));
  std::vector<float> values = found->second.floats();
  require(first_non_finite(values) < 0, "{}: '{}' holds a NaN or an infinity", source, name);
  return values;
}

std::string fingerprint(const StateDict& state) {
  XXH3_state_t hash;
  XXH3_INITSTATE(&hash);
  XXH3_128bits_reset(&hash);
  for (const auto& [name, tensor] : state.tensors) {
    const std::string title = fmt::format("{}[{}]", name, fmt::join(tensor.shape, ","));
    XXH3_128bits_update(&hash, title.data(), title.size());
    const std::vector<float> widened = tensor.type == StoredType::kF32 ? std::vector<float>() : tensor.floats();
    const auto values = widened.empty() ? tensor.bytes : std::as_bytes(std::span(widened));
    XXH3_128bits_update(&hash, values.data(), values.size());
    release_mapped_pages(tensor.owner);
  }
  const XXH128_hash_t digest = XXH3_128bits_digest(&hash);
  return fmt::format("{:016x}{:016x}", digest.high64, digest.low64);
}

// No early exit, so that the usual, clean pass vectorises. Only an exponent of all ones carries into the top bit.
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static uint32_t
exponent_carries(std::span<const float> values) {
  uint32_t carries = 0;
  for (const float value : values) carries |= (std::bit_cast<uint32_t>(value) & kFloatExponent) + kFloatExponentOne;
  return carries;
}

int64_t first_non_finite(std::span<const float> values) {
  if (exponent_carries(values) >> 31 == 0) return -1;
  return std::ranges::find_if(values, [](float value) { return !std::isfinite(value); }) - values.begin();
}

}  // namespace milgrad
