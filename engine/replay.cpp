#include "milgrad/engine/replay.h"

#include "milgrad/engine/profiler.h"

namespace milgrad {

void Replayer::run(int64_t key, const std::function<void()>& step) {
  constexpr size_t kMaxRecordings = 20'000;  // Each takes driver memory.
  Backend& backend = *pool_->backend();
  if (backend.info().on_host || profiler::running()) return step();
  const Pool::Scope scope(*pool_);
  const auto known = recordings_.find(key);
  if (known == recordings_.end()) {
    if (recordings_.size() < kMaxRecordings) recordings_[key] = nullptr;
    return step();  // This also lets the back end choose its kernels, which it can't do while recording.
  }
  if (!known->second) known->second = backend.record(step);
  known->second();
}

}  // namespace milgrad
