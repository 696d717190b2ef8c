#pragma once

#include <filesystem>
#include <optional>

#include "milgrad/engine/device.h"
#include "milgrad/tools/job/monitor.h"

namespace milgrad {

struct ComputeOptions {
  std::string device = "auto";     // auto, cpu, cuda or cuda:N
  std::string precision = "auto";  // auto, fp32, int16, fp16 or bf16
  int local_rank = 0;              // Ranks on one node take its GPUs in turn, unless `device` names one.
};

enum class Work {
  kExtraction,
  kTraining,
  kHead,  // A MIL head's predictions: always float32, and too small to be worth starting a GPU unasked.
};

const char* precision_name(Precision precision);

// The device for a job. A GPU is used only once its ops have agreed with the reference, and with the kernels that
// earlier runs chose by timing, so that runs repeat bit for bit. Both facts are cached by build, driver and card.
class Compute {
 public:
  Compute(const ComputeOptions& options, Work work, const Monitor& monitor);
  Compute(const Compute&) = delete;
  Compute& operator=(const Compute&) = delete;
  ~Compute() { save_tuning(); }

  const Device& device() const { return *device_; }
  // Opens the same device in float32.
  std::function<Device()> strict() const;
  // Call it before saving work that a killed run would resume from.
  void save_tuning() const noexcept;

  // A fresh device like the one that did this process's heavy work, if any was opened: profiles are held against it.
  static std::optional<Device> reopen();

 private:
  void open_gpu(Precision precision);

  std::optional<Device> device_;
  int gpu_ = 0;
  std::filesystem::path record_;  // A GPU's tuning. It exists only if the GPU has passed.
};

}  // namespace milgrad
