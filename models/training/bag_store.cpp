#include "milgrad/models/training/bag_store.h"

#include <algorithm>
#include <numeric>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"

namespace milgrad {

BagStore::BagStore(const Device& device, std::vector<Bag> bags, int64_t width, Reader read, int64_t budget_bytes,
                   const Lender& borrow)
    : device_(device), bags_(std::move(bags)), width_(width), read_(std::move(read)), resident_(bags_.size()) {
  require(!bags_.empty(), "there are no bags to train on");
  const DType type = device.info().storage;
  const int64_t largest = std::ranges::max(bags_, {}, &Bag::tiles).tiles;
  const int64_t value = size_of(type);
  if (budget_bytes < 0) budget_bytes = default_budget(device, bags_, width);
  const profiler::Span stage("load bags");
  bool streams = false;
  for (int bag = 0; bag < size(); ++bag) {
    if (borrow) resident_[bag] = borrow(bag);
    if (resident_[bag]) continue;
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

int64_t BagStore::most_step_tiles(const std::vector<Bag>& bags, int batch) {
  std::vector<int64_t> sizes(bags.size());
  std::ranges::transform(bags, sizes.begin(), &Bag::tiles);
  std::ranges::sort(sizes, std::greater());
  const size_t most_bags = batch == 1 ? 1 : static_cast<size_t>(batch) + 1;
  sizes.resize(std::min(sizes.size(), most_bags));
  return std::reduce(sizes.begin(), sizes.end());
}

int64_t BagStore::default_budget(const Device& device, const std::vector<Bag>& bags, int64_t width, int batch) {
  constexpr int64_t kActivationsATile = 4096;  // Values, with room for a pair of bags in a step.
  constexpr double kUsableShare = 0.7;
  const int64_t step_values = most_step_tiles(bags, batch) * (kActivationsATile + 2 * width);
  const auto usable = static_cast<int64_t>(kUsableShare * static_cast<double>(device.backend().free_memory()));
  return std::max<int64_t>(usable - step_values * static_cast<int64_t>(size_of(device.info().storage)), 0);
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
