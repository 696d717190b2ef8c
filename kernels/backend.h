#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "milgrad/kernels/ops.h"

namespace milgrad {

// The arithmetic of large products. Sums and parameters are float32 in all but the first.
enum class Precision {
  kFloat64,   // The reference.
  kFloat32,   // Strict, on any device.
  kInt16,     // CPU: operands are scaled to 16-bit integers as they are packed. Overflow is impossible.
  kFloat16,   // CUDA: activations are stored as float16.
  kBfloat16,  // CUDA: activations are stored as bfloat16.
};

struct BackendInfo {
  std::string name;      // "NVIDIA H100 80GB HBM3"
  std::string software;  // The instruction set, or the versions of driver and libraries.
  Precision precision;
  DType real;     // Of parameters, scores and losses.
  DType storage;  // Of large activations.
  // Whether its memory is the host's. Several threads may then run ops at once; otherwise they must take turns.
  bool on_host = true;
  int64_t image_channels = 3;  // Images are padded with zeros to this many.
};

// Aligned for any vector load.
std::shared_ptr<void> allocate_host(size_t bytes);

// A device and its kernels. Ops run in order, though perhaps after `run` has returned.
class Backend {
 public:
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  const BackendInfo& info() const { return info_; }
  virtual void run(const op::Any& op) = 0;

  // What follows defaults to the behaviour of a host.
  virtual std::shared_ptr<void> allocate(size_t bytes) { return allocate_host(bytes); }
  virtual size_t free_memory();
  virtual void upload(void* device, const void* host, size_t bytes);
  virtual void download(void* host, const void* device, size_t bytes);
  virtual void wait() {}
  // A GPU's cudaStream_t, and makes that GPU the thread's current one. A user's kernel that is launched on it runs in
  // order with the ops, and is recorded with them.
  virtual void* stream() { return nullptr; }

  // Host memory that uploads quickly, and an upload that any thread may make while ops run. Nothing else may be using
  // its destination.
  virtual std::shared_ptr<void> allocate_staging(size_t bytes) { return allocate_host(bytes); }
  virtual void upload_aside(void* device, const void* host, size_t bytes) { upload(device, host, bytes); }

  // Records the ops of `work` without running them, and returns what runs them. Only for a back end not on the host.
  virtual std::function<void()> record(const std::function<void()>& work);

  // The kernels that were chosen by timing. Adopting another run's choices repeats its results bit for bit.
  virtual std::string tuning() const { return {}; }
  virtual void adopt_tuning(const std::string& /*tuning*/) {}

 protected:
  explicit Backend(BackendInfo info) : info_(std::move(info)) {}

 private:
  BackendInfo info_;
};

std::shared_ptr<Backend> make_reference_backend();

// The instruction sets that both this build and this CPU have, best first.
std::vector<std::string> cpu_instruction_sets();
std::shared_ptr<Backend> make_cpu_backend(Precision precision, const std::string& instruction_set = {});

// Loads the CUDA module. Fails, with the reason, if it, its libraries, a driver or that GPU is missing.
std::shared_ptr<Backend> make_cuda_backend(int index, Precision precision);
int cuda_device_count();         // As the driver sees them; 0 without one.
std::string cuda_build_stamp();  // Changes when the CUDA module, or what loads it, is built again.

// How many threads the CPU's ops use when the calling thread runs them. It starts as the CPUs that the process may use.
int cpu_threads();
void set_cpu_threads(int threads);

}  // namespace milgrad
