#pragma once

#include <filesystem>

#include "milgrad/engine/profiler.h"
#include "milgrad/tools/report/ceilings.h"

// What --profile and --trace show.
namespace milgrad {

// The stages, and the one that limits the run.
std::string stage_table(const profiler::Profile& profile);

// The ops, each against the ceiling that binds it. `lanes` ops ran side by side, with a share of the machine each.
std::string op_table(const profiler::Profile& profile, const Ceilings& ceilings, int lanes);

// Both tables, with the ceilings of the device that this process computed on.
std::string profile_report(const profiler::Profile& profile);

// Chrome's trace events, which ui.perfetto.dev opens.
std::string trace_json(const profiler::Profile& profile);

// Fails if anything but an earlier trace is there.
void check_trace_path(const std::filesystem::path& path);
void write_trace(const std::filesystem::path& path, const profiler::Profile& profile);

}  // namespace milgrad
