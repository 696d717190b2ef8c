#include "milgrad/tools/report/profile.h"

#include "milgrad/kernels/error.h"
#include "milgrad/tools/job/compute.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

constexpr std::string_view kTraceStart =
    R"({"traceEvents":[{"name":"process_name","ph":"M","pid":1,"args":{"name":"milgrad"}})";

std::vector<std::pair<std::string, profiler::Total>> longest_first(const std::map<std::string, profiler::Total>& all) {
  std::vector<std::pair<std::string, profiler::Total>> rows(all.begin(), all.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.seconds; });
  return rows;
}

struct StageLoad {
  double own_seconds = 0;  // Less the stages inside it.
  int threads = 0;         // The most that were in it at once.
  std::vector<double> ends;

  double seconds_a_thread() const { return own_seconds / std::max(threads, 1); }
};

std::map<std::string, StageLoad> stage_loads(std::vector<profiler::Event> events) {
  std::erase_if(events, [](const profiler::Event& event) { return event.is_op; });
  std::ranges::sort(events, {}, [](const profiler::Event& event) { return std::pair(event.start, -event.seconds); });
  std::map<std::string, StageLoad> loads;
  std::map<int, std::vector<profiler::Event>> open_by_thread;
  for (const profiler::Event& event : events) {
    std::vector<profiler::Event>& open = open_by_thread[event.thread];
    while (!open.empty() && open.back().start + open.back().seconds <= event.start) open.pop_back();
    if (!open.empty()) loads[open.back().name].own_seconds -= event.seconds;
    open.push_back(event);

    StageLoad& load = loads[event.name];
    load.own_seconds += event.seconds;
    std::erase_if(load.ends, [&](double end) { return end <= event.start; });
    load.ends.push_back(event.start + event.seconds);
    load.threads = std::max<int>(load.threads, load.ends.size());
  }
  return loads;
}

}  // namespace

std::string stage_table(const profiler::Profile& profile) {
  std::string text = fmt::format("profile of {:.3f} s\n", profile.seconds);
  std::map<std::string, StageLoad> loads = stage_loads(profile.timeline);
  if (loads.empty()) return text;
  const bool cut = profile.timeline.size() == profiler::kMaxEvents;
  const double covered = cut ? profile.timeline.back().start + profile.timeline.back().seconds : profile.seconds;
  text += fmt::format("{:<22}{:>9}{:>12}{:>9}{:>12}\n", "stage", "calls", "ms", "threads", "of the run");
  for (const auto& [name, total] : longest_first(profile.stages)) {
    text += fmt::format("{:<22}{:>9}{:>12.1f}", name, total.calls, total.seconds * 1e3);
    if (loads.contains(name))
      text += fmt::format("{:>9}{:>10.0f} %", loads[name].threads, 100 * loads[name].seconds_a_thread() / covered);
    text += '\n';
  }
  if (cut)
    text += fmt::format("The timeline is full: threads, shares and a trace cover the first {:.1f} s.\n", covered);
  const auto limit = std::ranges::max_element(loads, {}, [](const auto& row) { return row.second.seconds_a_thread(); });
  return text + fmt::format("limited by: {}\n", limit->first);
}

std::string op_table(const profiler::Profile& profile, const Ceilings& ceilings, int lanes) {
  std::string text = fmt::format("{:<22}{:>9}{:>12}{:>10}{:>9}{:>10}{:>8}  {}\n", "op", "calls", "ms", "GFLOP", "GB",
                                 "GFLOP/s", "GB/s", "of its ceiling");
  for (const auto& [name, total] : longest_first(profile.ops)) {
    const double seconds = total.seconds / lanes;
    text += fmt::format("{:<22}{:>9}{:>12.1f}{:>10.2f}{:>9.2f}{:>10.1f}{:>8.1f}{:>6.0f} % {}\n", name, total.calls,
                        total.seconds * 1e3, total.flops / 1e9, total.bytes / 1e9, total.flops / seconds / 1e9,
                        total.bytes / seconds / 1e9, 100 * ceilings.least_seconds(total.flops, total.bytes) / seconds,
                        ceilings.compute_binds(total.flops, total.bytes) ? "compute" : "bandwidth");
  }
  if (lanes > 1) text += fmt::format("{} lanes ran side by side: times are their sum, and rates their total.\n", lanes);
  return text + "FLOPs are the direct method's, so Winograd and skipped zeros can pass 100 %. So can data in cache.\n";
}

std::string profile_report(const profiler::Profile& profile) {
  const std::optional<Device> device = Compute::reopen();
  if (profile.ops.empty() || !device) return stage_table(profile);
  const Ceilings ceilings = cached_ceilings(*device);
  const bool in_lanes = device->info().on_host && profile.stages.contains("encode tiles");
  return fmt::format("{}\nceilings of {}: {:.0f} GFLOP/s, {:.1f} GB/s\n{}", stage_table(profile),
                     describe_device(*device), ceilings.flops / 1e9, ceilings.bytes / 1e9,
                     op_table(profile, ceilings, in_lanes ? cpu_threads() : 1));
}

// Written as text, since a tree of a million events would take a gigabyte. Names are literals of our own.
std::string trace_json(const profiler::Profile& profile) {
  std::string text(kTraceStart);
  for (const profiler::Event& event : profile.timeline) {
    fmt::format_to(std::back_inserter(text),
                   ",\n"
                   R"({{"name":"{}","cat":"{}","ph":"X","pid":1,"tid":{},"ts":{:.3f},"dur":{:.3f}}})",
                   event.name, event.is_op ? "op" : "stage", event.thread + 1, event.start * 1e6, event.seconds * 1e6);
  }
  text += "\n]}\n";
  return text;
}

void check_trace_path(const std::filesystem::path& path) {
  if (is_directory(path)) fail<UsageError>("--trace takes a file, and {} is a folder", path.string());
  if (exists(symlink_status(path)) && !file_start(path).starts_with(kTraceStart)) {
    fail<UsageError>("{}: exists, and is not a trace that milgrad wrote; give --trace another file", path.string());
  }
}

void write_trace(const std::filesystem::path& path, const profiler::Profile& profile) {
  check_trace_path(path);  // Again, since the command may have written a result there.
  write_whole(path, trace_json(profile));
}

}  // namespace milgrad
