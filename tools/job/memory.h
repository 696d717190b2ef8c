#pragma once

#include "milgrad/engine/device.h"
#include "milgrad/kernels/error.h"

namespace milgrad {

// Refuses work that can't fit. Linux grants more memory than it has, and later kills the process without a word.
inline void require_memory(const Device& device, size_t least_bytes, const std::string& what) {
  constexpr size_t kWorthChecking = 64 << 20;  // The check takes system calls.
  if (least_bytes < kWorthChecking) return;
  const size_t free = device.backend().free_memory();
  require(least_bytes <= free, "out of memory: {} needs {} MB or more, and {} MB are free{}", what, least_bytes >> 20,
          free >> 20, device.info().on_host ? "" : " on the GPU");
}

}  // namespace milgrad
