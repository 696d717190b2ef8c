#include "milgrad/tools/cli/console.h"

#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <utility>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

std::string duration_text(double seconds) {
  constexpr double kMinute = 60, kHour = 3600;
  constexpr double kMostOfAUnit = 100;
  if (seconds < kMostOfAUnit) return fmt::format("{:.0f} s", seconds);
  if (seconds < kMostOfAUnit * kMinute) return fmt::format("{:.0f} min", seconds / kMinute);
  return fmt::format("{:.1f} h", seconds / kHour);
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
  if (bar_visible_) std::fputs("\r\033[K", stderr);
  bar_visible_ = false;
}

void Console::show(const Progress& progress) {
  static const bool terminal = isatty(STDERR_FILENO) != 0;
  const Clock::time_point now = Clock::now();
  if (stage_ != progress.stage) {
    stage_ = progress.stage;
    started_ = now;
    shown_ = now;
  }
  const double seconds = std::chrono::duration<double>(now - started_).count();
  const std::string done =
      fmt::format("{} {}, {:.1f} {}/s", progress.count, progress.unit, progress.count / seconds, progress.unit);
  if (progress.share >= 1) {
    stage_.clear();
    end_line();
    if (seconds >= 1) fmt::print(stderr, "{}: {}, in {}\n", progress.stage, done, duration_text(seconds));
    return;
  }
  constexpr std::chrono::milliseconds kBarInterval(200), kLogInterval(15'000);
  if (progress.share <= 0 || now - shown_ < (terminal ? kBarInterval : kLogInterval)) return;
  shown_ = now;
  const std::string status = fmt::format("{:.0f} %, {}, {} left", std::floor(100 * progress.share), done,
                                         duration_text(seconds * (1 - progress.share) / progress.share));
  if (terminal) {
    constexpr int kBarWidth = 16;
    const std::string bar(kBarWidth * progress.share, '#');
    fmt::print(stderr, "\r{} [{:<{}}] {}\033[K", progress.stage, bar, kBarWidth, status);
    bar_visible_ = true;
  } else {
    fmt::print(stderr, "{}: {}\n", progress.stage, status);
  }
}

}  // namespace milgrad
