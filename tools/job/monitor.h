#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "milgrad/weights/hub.h"

namespace milgrad {

struct Progress {
  std::string stage;  // A new name starts a new clock.
  double share = 0;   // Of the stage's work, as far as it can be foreseen. 1 ends the stage.
  int64_t count = 0;  // Of `unit`, since the stage began.
  const char* unit = "";
};

// How a job talks to its user, always from the thread that started it. To cancel, `progress` throws something that is
// not a std::runtime_error, since those fail only the slide at hand.
struct Monitor {
  std::function<void(const std::string&)> note = [](const std::string&) {};
  std::function<void(const Progress&)> progress = [](const Progress&) {};
  std::string command;  // What the user typed, for the report. Empty if unknown.

  DownloadProgress downloading() const {
    return [this](int64_t done, int64_t total) {
      if (total > 0) progress({"download", 1.0 * done / total, done >> 20, "MB"});
    };
  }
};

}  // namespace milgrad
