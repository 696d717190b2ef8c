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

struct Arithmetic {
  const char* name;
  bool cuda;
  Precision precision;
};

// Google Benchmark calls again with more iterations, so the last workload is kept. A device must go before main() ends.
struct Prepared {
  std::string prepared_for;
  std::optional<Device> device;
  std::function<void()> repeat;
  profiler::Profile profile;
};

void time_workload(benchmark::State& state, const Workload& workload, const Arithmetic& target, Prepared* last) {
  auto& [prepared_for, device, repeat, profile] = *last;
  try {
    if (std::exchange(prepared_for, workload.name + target.name) != workload.name + target.name) {
      repeat = nullptr;
      device = target.cuda ? Device::cuda(0, target.precision) : Device::cpu(target.precision);
      repeat = workload.prepare(*device);
      for (int warm = 0; warm < 2; ++warm) repeat();
      profiler::start();
      repeat();
      profile = profiler::stop();
      for (const auto& [name, total] :
           std::getenv("MILGRAD_BENCH_OPS") != nullptr ? profile.ops : decltype(profile.ops)()) {
        fmt::print("  {:22}{:5} calls{:10.3f} ms{:9.0f} GFLOP/s{:8.1f} GB/s\n", name, total.calls, total.seconds * 1e3,
                   total.flops / total.seconds / 1e9, total.bytes / total.seconds / 1e9);
      }
    }
    require(repeat != nullptr, "it could not be prepared");
  } catch (const Error& error) {
    return state.SkipWithError(error.what());
  }
  for (int64_t left = state.max_iterations; [[maybe_unused]] const auto iteration : state) {
    repeat();
    if (--left == 0) device->backend().wait();
  }
  profiler::Total work;
  for (const auto& [name, total] : profile.ops) work.flops += total.flops, work.bytes += total.bytes;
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
      for (const Arithmetic target : {Arithmetic{"cpu/fp32", false, kFloat32},
                                      {"cpu/int16", false, kInt16},
                                      {"cuda/fp32", true, kFloat32},
                                      {"cuda/fp16", true, kFloat16},
                                      {"cuda/bf16", true, kBfloat16}}) {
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
