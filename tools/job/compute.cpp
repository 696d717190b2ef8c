#include "milgrad/tools/job/compute.h"

#include <charconv>

#include "milgrad/engine/op_cases.h"
#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/job/settings.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

std::optional<Precision> parse_precision(const std::string& name) {
  if (name == "auto") return std::nullopt;
  for (const Precision precision :
       {Precision::kFloat32, Precision::kInt16, Precision::kFloat16, Precision::kBfloat16}) {
    if (name == precision_name(precision)) return precision;
  }
  fail<UsageError>("--precision must be auto, fp32, int16, fp16 or bf16, not '{}'", name);
}

// Nothing for "auto" and "cpu".
std::optional<int> parse_gpu(const std::string& name) {
  if (name == "auto" || name == "cpu") return std::nullopt;
  if (name == "cuda") return 0;
  constexpr std::string_view kPrefix = "cuda:";
  if (name.starts_with(kPrefix)) {
    int index = -1;
    const char* rest = std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), index).ptr;
    if (*rest == '\0' && index >= 0) return index;
  }
  fail<UsageError>("--device must be auto, cpu, cuda or cuda:N, not '{}'", name);
}

struct UsedDevice {
  std::optional<int> gpu;
  Precision precision;
};
std::mutex used_mutex;
std::optional<UsedDevice> used_device;

// A head's device counts only if there is no other.
void note_use(const BackendInfo& info, int gpu, Work work) {
  const std::lock_guard lock(used_mutex);
  if (work != Work::kHead || !used_device)
    used_device = {info.on_host ? std::nullopt : std::optional(gpu), info.precision};
}

}  // namespace

const char* precision_name(Precision precision) {
  switch (precision) {
    case Precision::kFloat64: return "fp64";
    case Precision::kFloat32: return "fp32";
    case Precision::kInt16: return "int16";
    case Precision::kFloat16: return "fp16";
    default: return "bf16";
  }
}

Compute::Compute(const ComputeOptions& options, Work work, const Monitor& monitor) {
  const profiler::Span stage("open device");
  const std::optional<Precision> asked = parse_precision(options.precision);
  const std::optional<int> named_gpu = parse_gpu(options.device);
  gpu_ = named_gpu.value_or(0);
  if (options.local_rank > 0 && (options.device == "auto" || options.device == "cuda"))
    gpu_ = options.local_rank % std::max(cuda_device_count(), 1);
  if (work == Work::kHead) {
    if (named_gpu) {
      open_gpu(Precision::kFloat32);
    } else {
      device_ = Device::cpu();
    }
    note_use(device_->info(), gpu_, work);
    return;
  }
  const bool needs_cpu = asked == Precision::kInt16;
  const bool needs_gpu = asked == Precision::kFloat16 || asked == Precision::kBfloat16;
  if (needs_cpu && named_gpu) fail<UsageError>("--precision int16 is for the CPU; a GPU has fp32, fp16 and bf16");
  if (needs_gpu && options.device == "cpu") fail<UsageError>("--precision {} is for a GPU", options.precision);

  if (asked == Precision::kFloat16 && work != Work::kExtraction)
    fail<UsageError>("gradients underflow in fp16: train in bf16 or fp32");
  std::string reason = "as asked";
  if (options.device != "cpu" && !needs_cpu) {
    try {
      open_gpu(asked.value_or(work == Work::kExtraction ? Precision::kFloat16 : Precision::kBfloat16));
      reason = "its kernels agree with the reference";
    } catch (const Error& error) {
      require(!named_gpu && !needs_gpu, "cannot use a GPU: {}", error.what());
      reason = fmt::format("no GPU, since {}", error.what());
    }
  }
  if (!device_) device_ = Device::cpu(asked.value_or(Precision::kInt16));
  const BackendInfo& info = device_->info();
  note_use(info, gpu_, work);
  monitor.note(fmt::format("device: {} ({}, {}, {} thread{}): {}", info.name, info.software,
                           precision_name(info.precision), cpu_threads(), cpu_threads() == 1 ? "" : "s", reason));
}

void Compute::open_gpu(Precision precision) {
  const Device gpu = Device::cuda(gpu_, precision);
  const std::string key = gpu.info().name + gpu.info().software + precision_name(precision) + cuda_build_stamp();
  const std::filesystem::path record = cache_folder() / "devices" / digest(key);
  if (exists(record)) {
    constexpr int kMostRecordBytes = 16 << 20;
    gpu.backend().adopt_tuning(read_whole(record, kMostRecordBytes));
  } else {
    check_device(gpu);
  }
  device_ = gpu;
  record_ = record;
  save_tuning();
}

std::optional<Device> Compute::reopen() {
  const std::lock_guard lock(used_mutex);
  if (!used_device) return std::nullopt;
  const auto [gpu, precision] = *used_device;
  return gpu ? Device::cuda(*gpu, precision) : Device::cpu(precision);
}

std::function<Device()> Compute::strict() const {
  if (device_->info().on_host) return [] { return Device::cpu(); };
  return [gpu = gpu_] { return Device::cuda(gpu, Precision::kFloat32); };
}

void Compute::save_tuning() const noexcept {
  try {
    if (!record_.empty()) write_whole(record_, device_->backend().tuning());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Without a cache, the next run checks and times again.
  }
}

}  // namespace milgrad
