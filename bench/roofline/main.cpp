// Times every kernel on the op cases at full size, prints a table, and draws the roofline.
//   bench_roofline [--device cpu|cuda] [--precision P] [--out FILE.svg]
#include <chrono>
#include <cstdio>

#include "chart.h"
#include "milgrad/engine/autograd.h"
#include "milgrad/engine/op_cases.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/job/compute.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

// Passes ops on to a device. It times each kernel's largest op by repeating it there and then, while its buffers live.
class TimingBackend : public Backend {
 public:
  TimingBackend(const Device& device, const Ceilings& ceilings)
      : Backend(device.info()), device_(device), ceilings_(ceilings) {}

  void run(const op::Any& op) override {
    const OpCost cost = cost_of(op);
    TimedKernel& kept = kernels_[cost.name];
    if (size(cost) <= size(kept.cost)) return device_.run(op);
    kept = {cost, cold_seconds(op)};
  }
  std::shared_ptr<void> allocate(size_t bytes) override { return device_.backend().allocate(bytes); }
  void upload(void* to, const void* from, size_t bytes) override { device_.backend().upload(to, from, bytes); }
  void download(void* to, const void* from, size_t bytes) override { device_.backend().download(to, from, bytes); }
  void wait() override { device_.backend().wait(); }

  // Those nearest their ceiling first.
  std::vector<TimedKernel> kernels() const {
    std::vector<TimedKernel> all;
    all.reserve(kernels_.size());
    for (const auto& [name, kernel] : kernels_) all.push_back(kernel);
    std::ranges::sort(all, std::greater(), [&](const TimedKernel& kernel) { return kernel.share_of(ceilings_); });
    return all;
  }

 private:
  // The memory's ceiling holds only for data that is not in cache, so a large read comes before each try.
  double cold_seconds(const op::Any& op) const {
    const auto evict = [&] {
      device_.run(
          op::Reduce{math::Reduction::kSum, ballast_.buffer(), sums_.buffer(), ballast_.dim(0), ballast_.dim(1), 1});
    };
    if (!info().on_host) {
      constexpr double kSecondsOfTries = 0.02;
      constexpr double kResolution = 1e-6;  // Of a difference of two times.
      const auto evict_and_run = [&] {
        evict();
        device_.run(op);
      };
      const double both = best_seconds(device_, evict_and_run, kSecondsOfTries);
      return std::max(both - best_seconds(device_, evict, kSecondsOfTries), kResolution);
    }
    constexpr int kTries = 5;
    std::chrono::duration<double> best{INFINITY};
    for (int tries = 0; tries < kTries; ++tries) {
      evict();
      const auto start = std::chrono::steady_clock::now();
      device_.run(op);
      best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
    }
    return best.count();
  }

  double size(const OpCost& cost) const { return ceilings_.least_seconds(cost.flops, cost.bytes); }

  Device device_;
  Ceilings ceilings_;
  Tensor ballast_ = Tensor::full(device_, {1 << 16, 1024}, 1), sums_ = Tensor::full(device_, {1 << 16}, 0);
  std::map<std::string, TimedKernel> kernels_;
};

void draw(const std::vector<std::string>& words) {
  std::map<std::string, std::string> options = {
      {"--device", "cpu"}, {"--precision", "auto"}, {"--out", "roofline.svg"}};
  for (size_t i = 0; i < words.size(); i += 2) {
    require(options.contains(words[i]) && i + 1 < words.size(),
            "usage: bench_roofline [--device cpu|cuda] [--precision P] [--out FILE.svg]");
    options[words[i]] = words[i + 1];
  }
  const Compute compute({options["--device"], options["--precision"]}, Work::kTraining, {});
  const Ceilings ceilings = measure_ceilings(compute.device());
  const auto timing = std::make_shared<TimingBackend>(compute.device(), ceilings);
  const Device device(timing);
  for (const OpCase& op_case : op_cases(CaseSize::kFull)) {
    const Tensor output = op_case.function(op_case.make_inputs(device));
    if (op_case.differentiable) backward(output);
  }

  const std::string title = describe_device(compute.device());
  fmt::print("{}: {:.0f} GFLOP/s, {:.1f} GB/s\n{:<22}{:>10}{:>10}{:>9}{:>9}\n", title, ceilings.flops / 1e9,
             ceilings.bytes / 1e9, "kernel", "µs", "GFLOP/s", "GB/s", "ceiling");
  for (const TimedKernel& k : timing->kernels()) {
    fmt::print("{:<22}{:>10.1f}{:>10.1f}{:>9.1f}{:>7.0f} %\n", k.cost.name, k.seconds * 1e6,
               k.cost.flops / k.seconds / 1e9, k.cost.bytes / k.seconds / 1e9, 100 * k.share_of(ceilings));
  }
  write_whole(options["--out"], roofline_svg(title, ceilings, timing->kernels()));
  fmt::print("chart: {}\n", options["--out"]);
}

}  // namespace
}  // namespace milgrad

int main(int argc, char** argv) {
  try {
    milgrad::draw({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
