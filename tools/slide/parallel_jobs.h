#pragma once

#include <atomic>
#include <cstdint>
#include <exception>

namespace milgrad {

// Runs job(0) to job(count - 1) on OpenMP's threads. The first exception stops the rest and is thrown again here.
template <class Job>
void run_jobs(int64_t count, const Job& job) {
  std::exception_ptr failure;
  std::atomic_bool failed = false;
#pragma omp parallel for schedule(dynamic) if (count > 1)
  for (int64_t i = 0; i < count; ++i) {
    try {
      if (!failed) job(i);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace milgrad
