#pragma once

#include <chrono>

#include "milgrad/tools/job/monitor.h"

namespace milgrad {

// Shows notes and progress on standard error: a bar on a terminal, and an occasional line elsewhere.
class Console {
 public:
  Monitor monitor();
  void end_line();  // Takes the bar away, so that something else can be printed.

 private:
  using Clock = std::chrono::steady_clock;

  void show(const Progress& progress);

  std::string stage_;
  Clock::time_point started_, shown_;
  bool bar_visible_ = false;
};

}  // namespace milgrad
