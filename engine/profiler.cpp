#include "milgrad/engine/profiler.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "milgrad/engine/device.h"

namespace milgrad {
namespace profiler {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<bool> enabled = false;
std::mutex profile_mutex;
Clock::time_point origin;
Profile gathered;

double seconds(Clock::duration span) { return std::chrono::duration<double>(span).count(); }

}  // namespace

void start() {
  const std::lock_guard lock(profile_mutex);
  gathered = {};
  origin = Clock::now();
  enabled = true;
}

bool running() { return enabled.load(std::memory_order_relaxed); }

Profile stop() {
  const std::lock_guard lock(profile_mutex);
  enabled = false;
  gathered.seconds = seconds(Clock::now() - origin);
  return std::exchange(gathered, {});
}

Span::~Span() {
  if (!running()) return;
  const double took = seconds(Clock::now() - start_);
  static std::atomic<int> threads = 0;
  thread_local const int thread = threads++;
  const std::lock_guard lock(profile_mutex);
  Total& total = (is_op_ ? gathered.ops : gathered.stages)[cost_.name];
  total = {total.calls + 1, total.seconds + took, total.flops + cost_.flops, total.bytes + cost_.bytes};
  if (gathered.timeline.size() < kMaxEvents) {
    gathered.timeline.push_back({cost_.name, is_op_, thread, seconds(start_ - origin), took});
  }
}

}  // namespace profiler

void Device::run(const op::Any& op) const {
  if (!profiler::running()) return backend().run(op);
  const profiler::Span span(cost_of(op));
  backend().run(op);
  backend().wait();
}

}  // namespace milgrad
