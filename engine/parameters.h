#pragma once

#include <optional>

#include "milgrad/engine/random.h"
#include "milgrad/engine/tensor.h"

namespace milgrad {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// How a new parameter starts: offset + spread · (a standard normal, or uniform in ±1).
struct Init {
  double offset = 0, spread = 0;
  bool normal = false;

  static Init constant(double value) { return {value}; }
  static Init gaussian(double deviation) { return {.spread = deviation, .normal = true}; }
  static Init uniform(double bound) { return {0, bound}; }
};

// The named tensors of a model. Layers add theirs as they are made.
class Parameters {
 public:
  // Gives the stored values of a parameter, or nothing if it should start afresh.
  using Source = std::function<std::optional<std::vector<float>>(const std::string& name, const Shape& shape)>;

  // Fresh values depend on the seed and the order of adding alone, and so are the same on every device.
  Parameters(Device device, uint64_t seed, Source source = {})
      : device_(std::move(device)), random_(seed), source_(std::move(source)) {}

  Tensor add(const std::string& name, const Shape& shape, const Init& init);
  // Saved with the model but not trained, such as a running mean.
  Tensor add_statistic(const std::string& name, const Shape& shape, const Init& init);

  const Device& device() const { return device_; }
  const std::vector<NamedTensor>& all() const { return all_; }
  std::vector<NamedTensor> trained() const;
  int64_t trained_size() const;

  // Copies of all the values, kept on the device, and the way back to them. `into` is reused if it is not empty.
  void snapshot(std::vector<Tensor>& into) const;
  void restore(const std::vector<Tensor>& snapshot) const;

 private:
  Device device_;
  Random random_;
  Source source_;
  std::vector<NamedTensor> all_;
};

}  // namespace milgrad
