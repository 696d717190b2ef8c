// Times every op, forward and backward together, and whole steps. Names end in the device and precision:
//   bench_kernels --benchmark_filter='clam_step/tiles:1000/.*cpu/int16'
// With MILGRAD_BENCH_OPS=1, each result is followed by its time by op. Encoders have seeded weights and random pixels,
// unless MILGRAD_BENCH_WEIGHTS names weights and MILGRAD_BENCH_SLIDE a slide.
#include <benchmark/benchmark.h>

#include <cstdlib>
#include <optional>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "workloads.h"

namespace milgrad {
namespace {

enum class Hardware { kCpu, kCuda };

struct BenchTarget {
  const char* name;
  Hardware hardware;
  Precision precision;
};

// Google Benchmark calls again with more iterations, so the last workload is kept. A device must go before main() ends.
struct Prepared {
  std::string prepared_for;
  std::optional<Device> device;
  std::function<void()> repeat;
  profiler::Profile profile;
};

void print_ops(const profiler::Profile& profile) {
  for (const auto& [name, total] : profile.ops) {
    fmt::print("  {:22}{:5} calls{:10.3f} ms{:9.0f} GFLOP/s{:8.1f} GB/s\n", name, total.calls, total.seconds * 1e3,
               total.flops / total.seconds / 1e9, total.bytes / total.seconds / 1e9);
  }
}

void time_workload(benchmark::State& state, const Workload& workload, const BenchTarget& target, Prepared* last) {
  auto& [prepared_for, device, repeat, profile] = *last;
  try {
    if (prepared_for != workload.name + target.name) {
      prepared_for = workload.name + target.name;
      repeat = nullptr;
      device = target.hardware == Hardware::kCuda ? Device::cuda(0, target.precision) : Device::cpu(target.precision);
      repeat = workload.prepare(*device);
      constexpr int kWarmUps = 2;
      for (int warm = 0; warm < kWarmUps; ++warm) repeat();
      profiler::start();
      repeat();
      profile = profiler::stop();
      if (std::getenv("MILGRAD_BENCH_OPS") != nullptr) print_ops(profile);
    }
    require(repeat != nullptr, "it could not be prepared");
  } catch (const Error& error) {
    return state.SkipWithError(error.what());
  }
  int64_t left = state.max_iterations;
  for ([[maybe_unused]] const auto iteration : state) {
    repeat();
    --left;
    if (left == 0) device->backend().wait();
  }
  profiler::Total work;
  for (const auto& [name, total] : profile.ops) {
    work.flops += total.flops;
    work.bytes += total.bytes;
  }
  const auto rate = [](double amount) {
    return benchmark::Counter(amount, benchmark::Counter::kIsIterationInvariantRate);
  };
  state.counters = {{"flops", rate(work.flops)}, {"bytes", rate(work.bytes)}};
  if (workload.items > 0) state.counters["tiles"] = rate(workload.items);
}

}  // namespace
}  // namespace milgrad

int main(int argc, char** argv) {
  using namespace milgrad;
  using enum Precision;
  Prepared last;
  for (const auto& group : {op_workloads, step_workloads}) {
    for (const Workload& workload : group()) {
      for (const BenchTarget target : {BenchTarget{"cpu/fp32", Hardware::kCpu, kFloat32},
                                       {"cpu/int16", Hardware::kCpu, kInt16},
                                       {"cuda/fp32", Hardware::kCuda, kFloat32},
                                       {"cuda/fp16", Hardware::kCuda, kFloat16},
                                       {"cuda/bf16", Hardware::kCuda, kBfloat16}}) {
        benchmark::RegisterBenchmark(fmt::format("{}/{}", workload.name, target.name).c_str(), time_workload, workload,
                                     target, &last)
            ->UseRealTime()
            ->Unit(benchmark::kMillisecond);
      }
    }
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
