#include "emulator.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <span>
#include <vector>

#include "milgrad/kernels/error.h"

namespace milgrad::cuda::emulator {
namespace {

using boost::context::fiber;

constexpr int kLanes = 32, kMostThreads = 1024;
constexpr size_t kMostSharedBytes = 48 << 10;
constexpr unsigned kMostGridRows = 65535;

struct Thread {
  enum State { kReady, kAtShuffle, kAtBarrier, kDone } state;
  fiber self, scheduler;
  uint32_t value;
  int source;
};

std::vector<Thread> block;

// Each thread of a block keeps its stack from launch to launch.
struct Stack {
  static constexpr size_t kBytes = 32 << 10;
  int thread;

  boost::context::stack_context allocate() const {
    static std::vector<char> memory(kMostThreads * kBytes);
    __asan_unpoison_memory_region(&memory[thread * kBytes], kBytes);
    return {kBytes, memory.data() + (thread + 1) * kBytes};
  }
  void deallocate(boost::context::stack_context& /*stack*/) const {}
};

uint32_t wait_at(Thread::State state, uint32_t value, int source) {
  Thread& thread = block[threadIdx.x];
  thread.state = state;
  thread.value = value;
  thread.source = source;
  thread.scheduler = std::move(thread.scheduler).resume();
  return thread.value;
}

// A warp runs on to the next barrier before any other starts, which is as far apart as real ones can drift.
void run_warp(int first) {
  while (true) {
    for (int turn = 0; turn < kLanes; ++turn) {
      threadIdx.x = first + (reversed ? kLanes - 1 - turn : turn);
      Thread& thread = block[threadIdx.x];
      if (thread.state == Thread::kReady) thread.self = std::move(thread.self).resume();
    }
    const std::span lanes(&block[first], kLanes);
    const auto waiting = std::ranges::count(lanes, Thread::kAtShuffle, &Thread::state);
    if (waiting == 0) return;
    require(waiting == kLanes, "only {} lanes of a warp reached a shuffle", waiting);
    uint32_t values[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = lanes[lanes[lane].source].value;
    for (int lane = 0; lane < kLanes; ++lane) {
      lanes[lane].value = values[lane];
      lanes[lane].state = Thread::kReady;
    }
  }
}

void run_block(int threads, const std::function<void()>& body) {
  block = std::vector<Thread>(threads);
  for (int i = 0; i < threads; ++i) {
    block[i].self = fiber(std::allocator_arg, Stack{i}, [&body, i](fiber&& scheduler) {
      block[i].scheduler = std::move(scheduler);
      body();
      block[i].state = Thread::kDone;
      return std::move(block[i].scheduler);
    });
  }
  while (true) {
    for (int warp = 0; warp < threads; warp += kLanes) run_warp(reversed ? threads - kLanes - warp : warp);
    const auto waiting = std::ranges::count(block, Thread::kAtBarrier, &Thread::state);
    if (waiting == 0) return;
    require(waiting == threads, "only {} of {} threads reached a barrier", waiting, threads);
    const bool any = std::ranges::any_of(block, &Thread::value);
    for (Thread& thread : block) {
      thread.value = any ? 1 : 0;
      thread.state = Thread::kReady;
    }
  }
}

}  // namespace

bool block_barrier(bool vote) { return wait_at(Thread::kAtBarrier, vote ? 1 : 0, 0) != 0; }
uint32_t exchange(uint32_t value, int lane) { return wait_at(Thread::kAtShuffle, value, lane); }

void run(dim3 grid, int threads, size_t shared_bytes, const std::function<void()>& thread) {
  require(threads % kLanes == 0 && threads <= kMostThreads && shared_bytes <= kMostSharedBytes && grid.x > 0 &&
              grid.y > 0 && grid.y <= kMostGridRows && grid.z == 1,
          "a GPU would refuse this launch");
  gridDim = grid;
  blockDim = dim3(threads);
  for (unsigned turn = 0, blocks = grid.x * grid.y; turn < blocks; ++turn) {
    const unsigned index = reversed ? blocks - 1 - turn : turn;
    blockIdx = {index % grid.x, index / grid.x, 0};
    std::vector<uint8_t> memory(shared_bytes, 0xff);  // NaN, and of the exact size for the sanitizer.
    shared = memory.data();
    run_block(threads, thread);
  }
}

}  // namespace milgrad::cuda::emulator
