#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "milgrad/kernels/backend.h"

namespace milgrad {

// Hands out memory for activations from a few large segments, by best fit. Freed neighbours merge, so bags of any mix
// of sizes reuse the same memory, and a steady step asks the back end for nothing.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  enum class Policy {
    kShrink,  // Segments that turn out too small are given back.
    kKeep,    // Nothing is given back, because recorded steps hold addresses.
    kExact,   // No pooling, so that a sanitizer sees each tensor's bounds.
  };

  Pool(std::shared_ptr<Backend> backend, Policy policy) : backend_(std::move(backend)), policy_(policy) {}

  std::shared_ptr<void> take(size_t bytes);

  const std::shared_ptr<Backend>& backend() const { return backend_; }
  int64_t allocations() const { return allocations_; }  // How often it has asked the back end.

  // While one of these lives, its thread's activations on that back end come from `pool`.
  class Scope {
   public:
    explicit Scope(Pool& pool);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Pool* outer_;
  };
  Pool& or_scoped();

 private:
  struct Segment {
    std::shared_ptr<void> memory;
    size_t bytes;
  };
  // Small tensors have an arena of their own, or each could pin a large segment.
  struct Arena {
    std::map<char*, Segment> segments;
    std::map<char*, size_t> free;
    std::set<std::pair<size_t, char*>> free_by_size;

    void add_free(char* start, size_t bytes);
    void remove_free(char* start);
  };

  void grow(Arena& arena, size_t bytes);
  void give_back(Arena& arena, char* start, size_t bytes);

  std::shared_ptr<Backend> backend_;
  Policy policy_;
  std::mutex mutex_;
  Arena small_, large_;
  int64_t allocations_ = 0;
};

}  // namespace milgrad
