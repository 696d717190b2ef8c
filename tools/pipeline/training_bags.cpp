#include "milgrad/tools/pipeline/training_bags.h"

#include <set>

#include "milgrad/engine/profiler.h"
#include "milgrad/tools/cohort/cases.h"
#include "milgrad/tools/job/memory.h"

namespace milgrad {

TrainingBags::TrainingBags(const FeatureCohort& data, Unit unit, const TumorTiles& tumor_tiles) : data_(data) {
  std::vector<Case> groups;
  if (unit == Unit::kCase) {
    groups = group_cases(data.cohort);
  } else {
    for (size_t slide = 0; slide < data.cohort.slides.size(); ++slide) groups.push_back({{slide}});
  }
  for (const Case& group : groups) {
    const LabelledSlide& first = data.cohort.slides[group.slides[0]];
    if (first.subset == Subset::kTest) continue;
    for (const size_t slide : group.slides) bag_of_slide_[slide] = std::ssize(bags_);
    files_.push_back(data.files(group.slides));
    bags_.push_back({.label = first.label,
                     .tiles = data.tiles(group.slides),
                     .numbers = first.numbers,
                     .value = first.value,
                     .event = first.event});
    if (group.slides.size() == 1) bags_.back().tumor_tiles = tumor_tiles(group.slides[0]);
  }
}

std::vector<int> TrainingBags::of(const std::vector<size_t>& slides) const {
  std::set<int> bags;
  for (const size_t slide : slides) bags.insert(bag_of_slide_.at(slide));
  return {bags.begin(), bags.end()};
}

void TrainingBags::require_room(const Device& device, int batch) const {
  constexpr int64_t kKeptATile = 1024;  // The hidden and the attention layers' values, which the backward pass needs.
  const int64_t width = data_.headers[0].width;
  const auto require_values = [&](int64_t values, const std::string& what) {
    require_memory(device, values * size_of(device.info().storage), what);
  };
  const auto described = [](const FeatureFiles& files, int64_t tiles) {
    return fmt::format("{}{}, with {} tiles,", files[0].string(),
                       files.size() > 1 ? " and its patient's other slides" : "", tiles);
  };
  for (size_t bag = 0; bag < bags_.size(); ++bag)
    require_values(bags_[bag].tiles * (width + kKeptATile), described(files_[bag], bags_[bag].tiles));
  for (const Case& scored : group_cases(data_.cohort)) {
    const int64_t tiles = data_.tiles(scored.slides);
    require_values(tiles * width, described(data_.files(scored.slides), tiles));
  }
  // Each tile's features are there twice, since they are packed.
  if (batch > 1)
    require_values(BagStore::most_step_tiles(bags_, batch) * (2 * width + kKeptATile),
                   fmt::format("--batch {}, with the largest bags,", batch));
}

std::unique_ptr<BagStore> TrainingBags::load(const Device& device, FeatureCache& cache, int batch,
                                             bool keep_on_host) const {
  const profiler::Span stage("load bags");
  require_room(device, batch);
  const int64_t width = data_.headers[0].width;
  const bool uses_cache_itself = device.info().on_host && device.info().storage == DType::kF32;
  if (uses_cache_itself || keep_on_host) cache.allow(BagStore::default_budget(Device::cpu(), bags_, width, batch));
  for (const FeatureFiles& files : files_) cache.keep(files);
  for (size_t slide = 0; slide < data_.headers.size(); ++slide) {
    if (bag_of_slide_.contains(slide) || cache.keep(data_.files({slide}))) continue;
    std::vector<float> values(data_.tiles({slide}) * width);
    cache.read(data_.files({slide}), values);
  }

  const BagStore::Reader read = [this, &cache](int bag, std::span<float> out) { cache.read(files_[bag], out); };
  if (!uses_cache_itself)
    return std::make_unique<BagStore>(device, bags_, width, read,
                                      BagStore::default_budget(device, bags_, width, batch));
  const BagStore::Lender borrow = [&](int bag) {
    const std::shared_ptr<float> kept = cache.keep(files_[bag]);
    return kept ? Tensor::wrap(device, {bags_[bag].tiles, width}, DType::kF32, kept) : Tensor();
  };
  return std::make_unique<BagStore>(device, bags_, width, read, /*budget_bytes=*/0, borrow);
}

}  // namespace milgrad
