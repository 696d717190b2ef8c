#pragma once

#include <omp.h>

#include <algorithm>
#include <array>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "milgrad/kernels/backend.h"

// How kernels share out work. No result depends on the number of threads: each output is computed by one thread in a
// fixed order, and long sums are split by their length alone.
namespace milgrad::cpu {

// Peaked attention makes many gradients denormal, which some CPUs handle a hundred times slower.
class FlushDenormals {
#ifdef __SSE__
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushToZero | kDenormalsAreZero); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushToZero = 0x8000, kDenormalsAreZero = 0x40;  // Bits of the MXCSR register.
  unsigned saved_ = _mm_getcsr();
#endif
};

inline int64_t available_threads() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

template <class Task>
void parallel_for(int64_t count, const Task& task) {
  if (count == 1 || available_threads() == 1) {
    const FlushDenormals flush;
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  std::exception_ptr failure;  // A task can run out of memory, and an exception must not leave the region.
#pragma omp parallel
  {
    const FlushDenormals flush;
#pragma omp for schedule(static) nowait
    for (int64_t i = 0; i < count; ++i) {
      try {
        task(i);
      } catch (...) {
#pragma omp critical(milgrad_failure)
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

constexpr int64_t kLeastThreadCost = 8192;  // Elements. Waking a thread takes longer than streaming fewer.
constexpr int64_t kExpCost = 8;             // An element that goes through exp() counts as this many.

// Calls task(first, end) on a range a thread, or on fewer when the items, at `cost` elements each, are little work.
template <class Task>
void parallel_ranges(int64_t count, int64_t cost, const Task& task) {
  const int64_t parts = std::clamp<int64_t>(std::min(count, count * cost / kLeastThreadCost), 1, available_threads());
  parallel_for(parts, [&](int64_t part) { task(count * part / parts, count * (part + 1) / parts); });
}

// The size of block, a multiple of `step` and at most `limit`, that splits `count` evenly among the threads.
inline int64_t balanced_block(int64_t count, int64_t limit, int64_t step) {
  const int64_t blocks = math::round_up(math::ceil_div(count, limit), available_threads());
  return math::round_up(math::ceil_div(count, blocks), step);
}

// Working memory of the calling thread, which only grows. Buffers that are in use at the same time have their own
// slots.
enum class Slot { kLeft, kRight, kLines, kPatches, kTile, kProducts, kFlipped, kPartials, kTotals, kCount };

inline float* scratch(Slot slot, int64_t count) {
  thread_local std::array<std::pair<std::shared_ptr<void>, int64_t>, static_cast<size_t>(Slot::kCount)> slots;
  auto& [memory, capacity] = slots[static_cast<size_t>(slot)];
  if (count > capacity) {
    memory.reset();
    capacity = 0;
    memory = allocate_host(count * sizeof(float));
    capacity = count;
  }
  return static_cast<float*>(memory.get());
}

}  // namespace milgrad::cpu
