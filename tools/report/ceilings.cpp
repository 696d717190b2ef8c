#include "milgrad/tools/report/ceilings.h"

#include <sys/utsname.h>

#include <chrono>

#include "milgrad/engine/op_cases.h"
#include "milgrad/engine/replay.h"
#include "milgrad/kernels/error.h"
#include "milgrad/kernels/op_cost.h"
#include "milgrad/tools/job/compute.h"
#include "milgrad/tools/job/settings.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/hub.h"

namespace milgrad {

double best_seconds(const Device& device, const std::function<void()>& step, double budget_seconds) {
  constexpr int kStepsInGpuGraph = 10;
  constexpr int kWarmUpTries = 2;  // A GPU's third try is its first pure replay.
  const int batch = device.info().on_host ? 1 : kStepsInGpuGraph;
  Replayer replayer(device);
  double best = INFINITY, spent = 0;
  for (int tries = 0; tries <= kWarmUpTries || spent < budget_seconds; ++tries) {
    const auto start = std::chrono::steady_clock::now();
    replayer.run(0, [&] {
      for (int i = 0; i < batch; ++i) step();
    });
    device.backend().wait();
    const double took = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    best = std::min(best, took);
    if (tries >= kWarmUpTries) spent += took;
  }
  return best / batch;
}

Ceilings measure_ceilings(const Device& device) {
  constexpr double kSecondsEach = 0.25;
  const auto rate = [&](const op::Any& op, double OpCost::*amount) {
    const auto run = [&] { device.run(op); };
    return cost_of(op).*amount / best_seconds(device, run, kSecondsEach);
  };
  const bool host = device.info().on_host;
  // Random operands, since a GPU multiplies zeros at a higher clock. The weights are packed once, as in extraction.
  const int64_t n = host ? 1024 : 4096, m = host ? n * cpu_threads() : 2 * n;
  const std::vector<Tensor> x =
      OpCase{.inputs = {{{m, n}, CaseInput::kStored}, {{n, n}, CaseInput::kStored}}, .differentiable = false}
          .make_inputs(device);
  const Tensor product = Tensor::resident(device, {m, n}, x[0].type());
  op::WeightCache packed;
  const op::Matmul matmul{.a = x[0].buffer(),
                          .b = x[1].buffer(),
                          .c = product.buffer(),
                          .m = m,
                          .n = n,
                          .k = n,
                          .transpose_b = true,
                          .cache = &packed};
  const double flops = rate(matmul, &OpCost::flops);

  const int64_t rows = host ? 1 << 15 : 1 << 16, columns = 1024;
  const Tensor from = Tensor::resident(device, {rows, columns}, DType::kF32);
  const Tensor to = Tensor::resident(device, from.shape(), DType::kF32);
  from.fill(1);
  return {flops, rate(op::Copy{from.buffer(), to.buffer(), rows, columns, columns, columns}, &OpCost::bytes)};
}

Ceilings cached_ceilings(const Device& device) {
  utsname machine{};  // A cluster's nodes share a home folder.
  uname(&machine);
  const std::filesystem::path path =
      cache_folder() / "ceilings" / digest(describe_device(device) + machine.nodename + MILGRAD_VERSION);
  if (exists(path)) {
    const Settings kept = read_settings(path);
    return {number_setting(kept, "flops", NAN, path), number_setting(kept, "bytes", NAN, path)};
  }
  const Ceilings measured = measure_ceilings(device);
  try {
    write_whole(path, settings_to_json({{"device", describe_device(device)},
                                        {"flops", fmt::format("{:.0f}", measured.flops)},
                                        {"bytes", fmt::format("{:.0f}", measured.bytes)}}));
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): without a cache, the next run measures again.
  }
  return measured;
}

std::string describe_device(const Device& device) {
  const BackendInfo& info = device.info();
  const std::string threads = fmt::format(", {} thread{}", cpu_threads(), cpu_threads() == 1 ? "" : "s");
  return fmt::format("{} ({}, {}{})", info.name, info.software, precision_name(info.precision),
                     info.on_host ? threads : "");
}

}  // namespace milgrad
