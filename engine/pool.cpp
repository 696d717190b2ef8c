#include "milgrad/engine/pool.h"

#include <utility>

namespace milgrad {
namespace {

constexpr size_t kSmallTensor = 64 << 10;
constexpr size_t kLeastSegment = 2 << 20, kHostSegment = 128 << 20;
constexpr int64_t kBlockAlignment = 256;  // Libraries pick their fastest kernels for this.
constexpr size_t kHostGrowth = 4;
thread_local Pool* scoped_pool = nullptr;

}  // namespace

Pool::Scope::Scope(Pool& pool) : outer_(std::exchange(scoped_pool, &pool)) {}
Pool::Scope::~Scope() { scoped_pool = outer_; }

Pool& Pool::or_scoped() { return scoped_pool != nullptr && scoped_pool->backend_ == backend_ ? *scoped_pool : *this; }

void Pool::Arena::add_free(char* start, size_t bytes) {
  free.emplace(start, bytes);
  free_by_size.emplace(bytes, start);
}

void Pool::Arena::remove_free(char* start) { free_by_size.erase({free.extract(start).mapped(), start}); }

std::shared_ptr<void> Pool::take(size_t bytes) {
  if (policy_ == Policy::kExact) return backend_->allocate(bytes);
  bytes = math::round_up(std::max<int64_t>(bytes, 1), kBlockAlignment);
  Arena& arena = bytes <= kSmallTensor ? small_ : large_;
  const std::lock_guard lock(mutex_);
  if (arena.free_by_size.empty() || arena.free_by_size.rbegin()->first < bytes) grow(arena, bytes);
  const auto [size, start] = *arena.free_by_size.lower_bound({bytes, nullptr});
  arena.remove_free(start);
  if (size > bytes) arena.add_free(start + bytes, size - bytes);
  return {start, [self = shared_from_this(), &arena, bytes](char* block) { self->give_back(arena, block, bytes); }};
}

// Idle segments were all too small, so they are traded for one of their joint size.
void Pool::grow(Arena& arena, size_t bytes) {
  size_t idle = 0;
  std::erase_if(arena.segments, [&](const auto& segment) {
    const bool unused = arena.free_by_size.contains({segment.second.bytes, segment.first});
    if (!unused || policy_ == Policy::kKeep) return false;
    idle += segment.second.bytes;
    arena.remove_free(segment.first);
    return true;
  });
  size_t wanted = std::max({bytes + (policy_ == Policy::kKeep ? bytes / 4 : 0), idle, kLeastSegment});
  if (backend_->info().on_host && &arena == &large_) {
    // Host pages cost nothing until they are touched, and much then, so it pays to reserve plenty and keep it.
    size_t held = idle;
    for (const auto& [start, segment] : arena.segments) held += segment.bytes;
    wanted = std::max(wanted,
                      std::min(std::max(kHostSegment, kHostGrowth * std::max(held, bytes)), backend_->free_memory()));
  }
  bytes = math::round_up(wanted, kBlockAlignment);
  std::shared_ptr<void> memory = backend_->allocate(bytes);
  auto* start = static_cast<char*>(memory.get());
  arena.segments.emplace(start, Segment{std::move(memory), bytes});
  arena.add_free(start, bytes);
  ++allocations_;
}

void Pool::give_back(Arena& arena, char* start, size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (const auto next = arena.free.find(start + bytes);
      next != arena.free.end() && !arena.segments.contains(next->first)) {
    bytes += next->second;
    arena.remove_free(next->first);
  }
  if (auto before = arena.free.lower_bound(start); before != arena.free.begin() && !arena.segments.contains(start)) {
    --before;
    if (before->first + before->second == start) {
      start = before->first;
      bytes += before->second;
      arena.remove_free(start);
    }
  }
  arena.add_free(start, bytes);
}

}  // namespace milgrad
