#pragma once

#include "milgrad/engine/random.h"
#include "milgrad/models/training/bag_store.h"

namespace milgrad {

// Bags of noise. In one of class c > 0, the first quarter of the tiles is raised in feature c, and is annotated.
inline BagStore planted_bags(const Device& device, int count, int classes, int64_t width, int64_t budget = -1) {
  std::vector<Bag> bags;
  for (int i = 0; i < count; ++i) {
    Bag& bag = bags.emplace_back(Bag{i % classes, 20 + 7 * (i % 5)});
    bag.value = i;
    bag.event = i % 3 != 1;
    for (int tile = 0; bag.label > 0 && tile < bag.tiles / 4; ++tile) bag.tumor_tiles.push_back(tile);
  }
  const auto read = [bags, width](int bag, std::span<float> features) {
    for (Random random(bag); float& value : features) value = random.normal();
    for (const int tile : bags[bag].tumor_tiles) features[tile * width + bags[bag].label] += 5;
  };
  return {device, bags, width, read, budget};
}

inline std::vector<int> range(int first, int end) {
  std::vector<int> values;
  for (; first < end; ++first) values.push_back(first);
  return values;
}

}  // namespace milgrad
