#pragma once

#include "milgrad/engine/tensor.h"

namespace milgrad {

// Bags of any sizes, packed one after another along axis 0. Copies are cheap.
//
// Unequal sizes are uploaded into the pool's memory, so make such Segments outside a step that is replayed. One bag,
// or bags of one size, need nothing on the device.
class Segments {
 public:
  Segments(const Device& device, std::span<const int64_t> sizes);

  int64_t count() const { return std::ssize(*starts_) - 1; }
  int64_t first(int64_t bag) const { return starts_->at(bag); }
  int64_t size(int64_t bag) const { return first(bag + 1) - first(bag); }
  int64_t rows() const { return starts_->back(); }

  // For the op `name`: fails unless `packed` has these rows, on this device.
  void expect_rows(const char* name, const Tensor& packed) const;
  // What a kernel reads. It is good while a copy of these Segments lives.
  math::BagRows for_kernels() const { return {count(), rows(), longest_, device_starts_.buffer().as<int32_t>()}; }

 private:
  std::shared_ptr<const std::vector<int32_t>> starts_;  // With rows() last.
  int64_t longest_ = 0;
  Tensor device_starts_;
};

}  // namespace milgrad
