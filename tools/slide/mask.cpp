#include "milgrad/tools/slide/mask.h"

#include <algorithm>
#include <cstring>

#include "milgrad/tools/slide/disjoint_sets.h"

namespace milgrad {
namespace {

std::vector<PixelRun> runs_of(const Mask& mask, uint8_t value) {
  std::vector<PixelRun> runs;
  for (int y = 0; y < mask.height; ++y) {
    const uint8_t* row = mask.pixels.data() + static_cast<size_t>(y) * mask.width;
    const auto find = [&](int from, int wanted) {
      const auto* found = static_cast<const uint8_t*>(std::memchr(row + from, wanted, mask.width - from));
      return found != nullptr ? static_cast<int>(found - row) : mask.width;
    };
    for (int x = find(0, value); x < mask.width; x = find(runs.back().end, value)) {
      runs.push_back({y, x, find(x, 1 - value)});
    }
  }
  return runs;
}

enum class Touching { kAtSides, kAtSidesOrCorners };

// Union-find over runs, which needs far less memory than a label for each pixel.
std::vector<Island> connect_runs(const std::vector<PixelRun>& runs, Touching touching) {
  DisjointSets sets(runs.size());
  const int reach = touching == Touching::kAtSidesOrCorners ? 1 : 0;
  size_t above = 0;  // The first run of the row above that may touch this one.
  for (size_t i = 0; i < runs.size(); ++i) {
    const PixelRun& run = runs[i];
    while (runs[above].y < run.y - 1 || (runs[above].y < run.y && runs[above].end + reach <= run.begin)) ++above;
    for (size_t j = above; runs[j].y < run.y && runs[j].begin < run.end + reach; ++j) sets.join(i, j);
  }
  return sets.group(runs);
}

}  // namespace

void Mask::set(PixelRun run, uint8_t value) {
  const int begin = std::max(run.begin, 0);
  const int end = std::min(run.end, width);
  if (run.y >= 0 && run.y < height && begin < end) std::memset(&at(begin, run.y), value, end - begin);
}

void Mask::invert() {
  for (uint8_t& pixel : pixels) pixel ^= 1;
}

int64_t island_area(const Island& island) {
  int64_t area = 0;
  for (const PixelRun& run : island) area += run.end - run.begin;
  return area;
}

std::vector<Island> find_islands(const Mask& mask) {
  return connect_runs(runs_of(mask, 1), Touching::kAtSidesOrCorners);
}

Mask widened(const Mask& mask, double distance) {
  Mask result = mask;
  const std::vector<PixelRun> runs = runs_of(mask, 1);
  for (int dy = 0; dy < distance; ++dy) {
    const int dx = static_cast<int>(std::ceil(std::sqrt(distance * distance - dy * dy))) - 1;
    for (const PixelRun& run : runs) {
      for (const int y : {run.y - dy, run.y + dy}) result.set({y, run.begin - dx, run.end + dx});
    }
  }
  return result;
}

void fill_holes(Mask& mask, double max_area) {
  const auto on_border = [&](const PixelRun& run) {
    return run.y == 0 || run.y == mask.height - 1 || run.begin == 0 || run.end == mask.width;
  };
  for (const Island& hole : connect_runs(runs_of(mask, 0), Touching::kAtSides)) {
    if (island_area(hole) > max_area || std::ranges::any_of(hole, on_border)) continue;
    for (const PixelRun& run : hole) mask.set(run);
  }
}

}  // namespace milgrad
