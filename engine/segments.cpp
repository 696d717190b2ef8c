#include "milgrad/engine/segments.h"

#include <algorithm>
#include <limits>

#include "milgrad/kernels/error.h"

namespace milgrad {

Segments::Segments(const Device& device, std::span<const int64_t> sizes) {
  constexpr int32_t kMostRows = std::numeric_limits<int32_t>::max();
  require(!sizes.empty(), "Segments: sizes is empty");
  std::vector<int32_t> starts{0};
  for (const int64_t size : sizes) {
    require(size > 0, "Segments: sizes has a bag of {} rows", size);
    require(size <= kMostRows - starts.back(), "Segments: sizes add up to more than {} rows", kMostRows);
    starts.push_back(starts.back() + size);
    longest_ = std::max(longest_, size);
  }
  const bool all_equal = starts.back() == longest_ * std::ssize(sizes);
  if (!all_equal) {
    device_starts_ = Tensor::empty(device, {std::ssize(starts)}, DType::kI32);
    device.backend().upload(device_starts_.buffer().data, starts.data(), device_starts_.bytes());
  }
  starts_ = std::make_shared<const std::vector<int32_t>>(std::move(starts));
}

void Segments::expect_rows(const char* name, const Tensor& packed) const {
  require(packed.dim(0) == rows(), "{}: segments has {} rows, and the tensor {}", name, rows(), packed.dim(0));
  require(!device_starts_ || device_starts_.device() == packed.device(), "{}: segments is on another device", name);
}

}  // namespace milgrad
