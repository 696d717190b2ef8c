#include "milgrad/models/training/bag_store.h"

#include <algorithm>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"

namespace milgrad {

BagStore::BagStore(const Device& device, std::vector<Bag> bags, int64_t width, Reader read, int64_t budget_bytes)
    : device_(device), bags_(std::move(bags)), width_(width), read_(std::move(read)), resident_(bags_.size()) {
  require(!bags_.empty(), "there are no bags to train on");
  constexpr int64_t kActivationsATile = 4096;  // Values, with room for a pair of bags in a step.
  const DType type = device.info().storage;
  const int64_t largest = std::ranges::max(bags_, {}, &Bag::tiles).tiles, value = size_of(type);
  if (budget_bytes < 0) {
    budget_bytes = static_cast<int64_t>(device.backend().free_memory() / 10 * 7) -
                   largest * (kActivationsATile + 2 * width) * value;
  }
  const profiler::Span stage("load bags");
  bool streams = false;
  for (int bag = 0; bag < size(); ++bag) {
    const int64_t bytes = bags_[bag].tiles * width * value;
    const bool fits = bytes <= budget_bytes;
    if (fits) resident_[bag] = Tensor::resident(device, {bags_[bag].tiles, width}, type);
    budget_bytes -= fits ? bytes : 0;
    streams |= !fits;
    if (fits && device.info().on_host && type == DType::kF32) {
      read_(bag, {resident_[bag].buffer().as<float>(), static_cast<size_t>(resident_[bag].size())});
      continue;
    }
    if (!staging_) staging_ = device.backend().allocate_staging(largest * width * sizeof(float));
    read_(bag, staged(bag));
    if (fits) resident_[bag].assign(staged(bag));
  }
  if (!streams) staging_.reset();
}

Tensor BagStore::features(int bag, int next) {
  Tensor features = resident_.at(bag);
  if (!features) {
    const profiler::Span stage("wait for features");
    const bool ready = std::exchange(staged_bag_, -1) == bag;
    if (reading_.valid()) reading_.get();
    if (!ready) read_(bag, staged(bag));
    features = Tensor::empty(device_, {bags_[bag].tiles, width_}, device_.info().storage);
    features.assign(staged(bag));
  }
  if (next >= 0 && !resident(next) && staged_bag_ < 0) {
    staged_bag_ = next;
    reading_ = std::async(std::launch::async, [this, next] { read_(next, staged(next)); });
  }
  return features;
}

}  // namespace milgrad
