#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "milgrad/kernels/op_cost.h"

// Times every op and stage of the process, on all threads. While it runs, each op waits for its device.
namespace milgrad::profiler {

struct Total {
  int64_t calls = 0;
  double seconds = 0, flops = 0, bytes = 0;
};

struct Event {
  const char* name;
  bool is_op;
  int thread;
  double start, seconds;  // From start().
};

struct Profile {
  double seconds = 0;
  std::map<std::string, Total> ops, stages;
  std::vector<Event> timeline;  // The first kMaxEvents.
};

constexpr size_t kMaxEvents = 1'000'000;

void start();
bool running();
Profile stop();

// Times its own life, as a stage of a pipeline or as an op. Names must be literals.
class Span {
 public:
  explicit Span(const char* stage) : cost_{stage, 0, 0} {}
  explicit Span(OpCost cost) : cost_(cost), is_op_(true) {}
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span();

 private:
  OpCost cost_;
  bool is_op_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace milgrad::profiler
