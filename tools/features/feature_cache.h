#pragma once

#include <map>
#include <optional>

#include "milgrad/tools/features/feature_file.h"

namespace milgrad {

using FeatureFiles = std::vector<std::filesystem::path>;

// Feature files in the host's memory, so that training, scoring and several targets read each of them once.
class FeatureCache {
 public:
  const FeatureHeader& header(const std::filesystem::path& file);

  // How much it may keep in all. At first that is nothing, and only the first call counts.
  void allow(int64_t bytes) { room_ = room_.value_or(bytes); }
  // Keeps the files' tiles one after another, and gives them. Null if there is no room, or they are kept in another
  // order.
  std::shared_ptr<float> keep(const FeatureFiles& files);
  // The same, but null if they are not kept yet.
  std::shared_ptr<float> kept_together(const FeatureFiles& files) const;
  // From memory or else from the disk. Any thread may call it while nothing is being kept.
  void read(const FeatureFiles& files, std::span<float> out) const;

 private:
  struct Entry {
    FeatureHeader header;
    std::shared_ptr<float> values;  // Part of a block that may hold other files too.

    size_t size() const { return header.tiles * header.width; }
  };

  std::map<std::filesystem::path, Entry> entries_;
  std::optional<int64_t> room_;
};

}  // namespace milgrad
