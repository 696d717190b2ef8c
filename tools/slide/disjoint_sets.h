#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace milgrad {

// Union-find over the numbers below `count`. A set's root is its least member.
class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parent_(count) { std::iota(parent_.begin(), parent_.end(), 0); }

  size_t root(size_t i) {
    while (parent_[i] != i) {
      parent_[i] = parent_[parent_[i]];  // Halves the path for the next search.
      i = parent_[i];
    }
    return i;
  }

  void join(size_t first, size_t second) {
    const size_t a = root(first);
    const size_t b = root(second);
    parent_[std::max(a, b)] = std::min(a, b);
  }

  // For each set, the items that its members number, in their order.
  template <class Item>
  std::vector<std::vector<Item>> group(const std::vector<Item>& items) {
    std::vector<std::vector<Item>> groups;
    std::vector<size_t> group_of(items.size());
    for (size_t i = 0; i < items.size(); ++i) {
      if (root(i) == i) {
        group_of[i] = groups.size();
        groups.emplace_back();
      }
      groups[group_of[root(i)]].push_back(items[i]);
    }
    return groups;
  }

 private:
  std::vector<size_t> parent_;
};

}  // namespace milgrad
