#include "milgrad/tools/features/feature_cache.h"

#include <algorithm>

#include "milgrad/kernels/backend.h"

namespace milgrad {

const FeatureHeader& FeatureCache::header(const std::filesystem::path& file) {
  if (!entries_.contains(file)) entries_.emplace(file, Entry{read_feature_header(file)});
  return entries_.at(file).header;
}

std::shared_ptr<float> FeatureCache::kept_together(const FeatureFiles& files) const {
  std::shared_ptr<float> first = entries_.at(files[0]).values;
  const float* next = first.get();
  for (const std::filesystem::path& file : files) {
    const Entry& entry = entries_.at(file);
    const bool shares_block = !entry.values.owner_before(first) && !first.owner_before(entry.values);
    if (!entry.values || !shares_block || entry.values.get() != next) return nullptr;
    next += entry.size();
  }
  return first;
}

std::shared_ptr<float> FeatureCache::keep(const FeatureFiles& files) {
  size_t count = 0;
  for (const std::filesystem::path& file : files) {
    if (entries_.at(file).values) return kept_together(files);
    count += entries_.at(file).size();
  }
  const auto bytes = static_cast<int64_t>(count * sizeof(float));
  if (!room_ || bytes > *room_) return nullptr;
  *room_ -= bytes;
  std::shared_ptr<float> block = std::static_pointer_cast<float>(allocate_host(bytes));
  read(files, {block.get(), count});
  float* next = block.get();
  for (const std::filesystem::path& file : files) {
    Entry& entry = entries_.at(file);
    entry.values = std::shared_ptr<float>(block, next);
    next += entry.size();
  }
  return block;
}

void FeatureCache::read(const FeatureFiles& files, std::span<float> out) const {
  for (const std::filesystem::path& file : files) {
    const Entry& entry = entries_.at(file);
    if (entry.values) {
      std::copy_n(entry.values.get(), entry.size(), out.begin());
    } else {
      read_features(file, out.first(entry.size()));
    }
    out = out.subspan(entry.size());
  }
}

}  // namespace milgrad
