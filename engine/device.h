#pragma once

#include "milgrad/engine/pool.h"

namespace milgrad {

// A back end and its memory. Copies are cheap and refer to the same device.
class Device {
 public:
  explicit Device(std::shared_ptr<Backend> backend, Pool::Policy policy = Pool::Policy::kShrink)
      : pool_(std::make_shared<Pool>(std::move(backend), policy)) {}

  static Device reference() { return Device(make_reference_backend()); }
  static Device cpu(Precision precision = Precision::kFloat32) { return Device(make_cpu_backend(precision)); }
  static Device cuda(int index, Precision precision) { return Device(make_cuda_backend(index, precision)); }

  Backend& backend() const { return *pool_->backend(); }
  const BackendInfo& info() const { return backend().info(); }
  Pool& pool() const { return pool_->or_scoped(); }
  bool operator==(const Device& other) const { return pool_->backend() == other.pool_->backend(); }

  // Every kernel is started here.
  void run(const op::Any& op) const;

 private:
  std::shared_ptr<Pool> pool_;
};

}  // namespace milgrad
