#pragma once

#include <future>
#include <map>
#include <string>

#include "milgrad/engine/tensor.h"

namespace milgrad {

using Numbers = std::map<std::string, double>;

struct Bag {
  int32_t label = 0;  // Its class or, for other targets, its stratum in the folds.
  int64_t tiles = 0;
  std::vector<int32_t> tumor_tiles;  // In rising order. Empty unless the slide is annotated.
  Numbers numbers;                   // From further columns of the label table. Every bag has the same ones.
  double value = 0;                  // The number to predict, or the time of the event or of the last follow-up.
  bool event = false;
};

// The feature bags of a cohort. As many as fit stay on the device, and the rest are read one step ahead of their turn.
class BagStore {
 public:
  using Reader = std::function<void(int bag, std::span<float> features)>;  // Called from any one thread at a time.
  // May give a bag that is on the device already, in the storage type. It then takes none of the budget.
  using Lender = std::function<Tensor(int bag)>;

  // Reads every bag once, so that a bad one is found before training starts. A negative budget stands for the default.
  BagStore(const Device& device, std::vector<Bag> bags, int64_t width, Reader read, int64_t budget_bytes = -1,
           const Lender& borrow = {});
  // The most tiles that a step can hold: a last bag may join a full batch.
  static int64_t most_step_tiles(const std::vector<Bag>& bags, int batch);
  // What is left of 70 % of the device's free memory after the largest step.
  static int64_t default_budget(const Device& device, const std::vector<Bag>& bags, int64_t width, int batch = 1);

  const Device& device() const { return device_; }
  int64_t width() const { return width_; }
  int size() const { return std::ssize(bags_); }
  const Bag& operator[](int bag) const { return bags_.at(bag); }
  bool resident(int bag) const { return static_cast<bool>(resident_.at(bag)); }

  // [tiles, width] in the storage type. `next`, if it is given, is read meanwhile.
  Tensor features(int bag, int next = -1);

 private:
  std::span<float> staged(int bag) const {
    return {static_cast<float*>(staging_.get()), static_cast<size_t>(bags_[bag].tiles * width_)};
  }

  Device device_;
  std::vector<Bag> bags_;
  int64_t width_;
  Reader read_;
  std::vector<Tensor> resident_;
  std::shared_ptr<void> staging_;
  int staged_bag_ = -1;
  std::future<void> reading_;  // Last, so that it ends before what it uses is destroyed.
};

}  // namespace milgrad
