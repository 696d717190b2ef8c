#include "milgrad/tools/cli/console.h"

#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <utility>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

std::string duration_text(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

Monitor Console::monitor() {
  return {[this](const std::string& note) {
            end_line();
            fmt::print(stderr, "{}\n", note);
          },
          [this](const Progress& progress) { show(progress); }};
}

void Console::end_line() {
  if (std::exchange(bar_visible_, false)) std::fputs("\r\033[K", stderr);
}

void Console::show(const Progress& progress) {
  static const bool terminal = isatty(STDERR_FILENO) != 0;
  const Clock::time_point now = Clock::now();
  if (std::exchange(stage_, progress.stage) != progress.stage) started_ = shown_ = now;
  const double seconds = std::chrono::duration<double>(now - started_).count();
  const std::string done =
      fmt::format("{} {}, {:.1f} {}/s", progress.count, progress.unit, progress.count / seconds, progress.unit);
  if (progress.share >= 1) {
    stage_.clear();
    end_line();
    if (seconds >= 1) fmt::print(stderr, "{}: {}, in {}\n", progress.stage, done, duration_text(seconds));
    return;
  }
  if (progress.share <= 0 || now - shown_ < std::chrono::milliseconds(terminal ? 200 : 15'000)) return;
  shown_ = now;
  const std::string status = fmt::format("{:.0f} %, {}, {} left", std::floor(100 * progress.share), done,
                                         duration_text(seconds * (1 - progress.share) / progress.share));
  if (terminal) {
    fmt::print(stderr, "\r{} [{:<16}] {}\033[K", progress.stage, std::string(16 * progress.share, '#'), status);
    bar_visible_ = true;
  } else {
    fmt::print(stderr, "{}: {}\n", progress.stage, status);
  }
}

}  // namespace milgrad
