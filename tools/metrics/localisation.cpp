#include "milgrad/tools/metrics/localisation.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr double kMaskDownsample = 32, kLesionMarginMicrons = 37.5, kIsolatedCellsMicrons = 275;
constexpr double kMaxMaskedPixels = 1e9;  // A slide of a million pixels a side.

// The indices of the tiles that are called tumour.
std::vector<size_t> called_tiles(const TileMap& tiles) {
  require(tiles.corners.size() == tiles.probabilities.size(), "{} tile probabilities for {} tiles",
          tiles.probabilities.size(), tiles.corners.size());
  std::vector<size_t> called;
  for (size_t i = 0; i < tiles.corners.size(); ++i) {
    require(!std::isnan(tiles.probabilities[i]), "tile {} has a probability of NaN", i);
    if (tiles.probabilities[i] >= kCalled) called.push_back(i);
  }
  return called;
}

// The level-0 size of a mask that holds the truth and the tiles.
Point size_holding(const Region& truth, const TileMap& tiles, double margin) {
  Vertex far = truth.far_corner();
  for (const Point& corner : tiles.corners) {
    far = {std::max(far.x, corner.x + tiles.extent), std::max(far.y, corner.y + tiles.extent)};
  }
  require((far.x + margin) * (far.y + margin) <= kMaxMaskedPixels * kMaskDownsample * kMaskDownsample,
          "annotations or tiles reach ({:.0f}, {:.0f}), beyond any slide", far.x, far.y);
  return {std::llround(far.x + margin) + 1, std::llround(far.y + margin) + 1};
}

Mask paint_called(const TileMap& tiles, Point size) {
  Mask mask = Region().rasterise(size.x, size.y, kMaskDownsample);
  const auto pixel = [](double position) { return first_pixel_from(position, kMaskDownsample); };
  for (const size_t i : called_tiles(tiles)) {
    const auto [x, y] = tiles.corners[i];
    for (int row = pixel(y); row < pixel(y + tiles.extent); ++row) mask.set({row, pixel(x), pixel(x + tiles.extent)});
  }
  return mask;
}

// The index of the island under a level-0 position, or -1.
class IslandFinder {
 public:
  explicit IslandFinder(const std::vector<Island>& islands) {
    for (int i = 0; i < std::ssize(islands); ++i) {
      for (const PixelRun& run : islands[i]) by_end_[{run.y, run.end}] = {.begin = run.begin, .island = i};
    }
  }

  int operator()(Point position) const {
    const Point pixel{std::llround(std::floor(position.x / kMaskDownsample)),
                      std::llround(std::floor(position.y / kMaskDownsample))};
    const auto found = by_end_.upper_bound({pixel.y, pixel.x});
    if (found == by_end_.end()) return -1;
    const int64_t row = found->first.first;
    const IslandRun& run = found->second;
    return row == pixel.y && run.begin <= pixel.x ? run.island : -1;
  }

 private:
  struct IslandRun {
    int begin, island;
  };

  std::map<std::pair<int64_t, int64_t>, IslandRun> by_end_;  // The key is a run's row and end.
};

// Of the ellipse with the island's second moments, in pixels.
double major_axis(const Island& island) {
  double n = 0, x = 0, y = 0, xx = 0, yy = 0, xy = 0;
  for (const PixelRun& run : island) {
    const double count = run.end - run.begin, middle = (run.begin + run.end - 1) / 2.0;
    n += count;
    x += count * middle;
    y += count * run.y;
    xx += count * (middle * middle + (count * count - 1) / 12);
    yy += count * run.y * run.y;
    xy += count * middle * run.y;
  }
  const double across = (xx - x * x / n) / n, down = (yy - y * y / n) / n, both = (xy - x * y / n) / n;
  return 4 * std::sqrt((across + down) / 2 + std::hypot((across - down) / 2, both));
}

}  // namespace

std::vector<float> tile_strengths(const std::vector<float>& probabilities, const std::vector<float>& evidence) {
  constexpr float kCalledEvidence = 5;
  if (!probabilities.empty()) return probabilities;
  std::vector<float> strengths = evidence;
  // Evidence runs into the thousands, where a sigmoid would tie all tiles at 1.
  for (float& value : strengths) value = kCalled + std::atan(value - kCalledEvidence) / std::numbers::pi_v<float>;
  return strengths;
}

std::optional<double> dice_score(const TileMap& tiles, const Region& truth) {
  const Point size = size_holding(truth, tiles, 0);
  const Mask called = paint_called(tiles, size), actual = truth.rasterise(size.x, size.y, kMaskDownsample);
  int64_t both = 0, sum = 0;
  for (size_t i = 0; i < called.pixels.size(); ++i) {
    both += called.pixels[i] & actual.pixels[i];
    sum += called.pixels[i] + actual.pixels[i];
  }
  if (sum == 0) return std::nullopt;
  return 2.0 * both / sum;
}

std::optional<double> tile_specificity(const TileMap& tiles) {
  if (tiles.corners.empty()) return std::nullopt;
  return 1 - 1.0 * called_tiles(tiles).size() / tiles.corners.size();
}

std::vector<Detection> detect_lesions(const TileMap& tiles) {
  const std::vector<Island> patches = find_islands(paint_called(tiles, size_holding({}, tiles, 0)));
  const IslandFinder patch_at(patches);
  std::vector<Detection> detections(patches.size());
  for (const size_t i : called_tiles(tiles)) {
    const int64_t half = std::llround(tiles.extent / 2);
    const Detection here{tiles.probabilities[i], {tiles.corners[i].x + half, tiles.corners[i].y + half}};
    const int patch = patch_at(here.position);
    if (patch >= 0 && here.probability > detections[patch].probability) detections[patch] = here;
  }
  std::erase_if(detections, [](const Detection& detection) { return detection.probability == 0; });
  return detections;
}

LesionMatches match_lesions(std::span<const Detection> detections, const Region& truth, double mpp) {
  require(mpp > 0, "FROC needs the slide's µm/px");
  const double pixel_microns = mpp * kMaskDownsample;
  const Point size = size_holding(truth, {}, kLesionMarginMicrons / mpp + kMaskDownsample);
  Mask mask = widened(truth.rasterise(size.x, size.y, kMaskDownsample), kLesionMarginMicrons / pixel_microns);
  fill_holes(mask);
  const std::vector<Island> regions = find_islands(mask);
  const IslandFinder region_at(regions);

  LesionMatches matches;
  std::vector<std::optional<double>> best(regions.size());
  for (const auto& [probability, position] : detections) {
    require(!std::isnan(probability), "a detection has a probability of NaN");
    if (const int region = region_at(position); region < 0) {
      matches.false_positives.push_back(probability);
    } else if (best[region] < probability) {
      best[region] = probability;
    }
  }
  for (size_t i = 0; i < regions.size(); ++i) {
    if (major_axis(regions[i]) * pixel_microns < kIsolatedCellsMicrons) continue;
    ++matches.lesions;
    if (best[i]) matches.hits.push_back(*best[i]);
  }
  return matches;
}

std::optional<double> froc_score(std::span<const LesionMatches> slides) {
  struct Counts {
    double false_positives = 0, hits = 0;
  };
  std::map<double, Counts, std::greater<>> by_probability;
  int lesions = 0;
  for (const LesionMatches& slide : slides) {
    lesions += slide.lesions;
    for (const double probability : slide.hits) ++by_probability[probability].hits;
    for (const double probability : slide.false_positives) ++by_probability[probability].false_positives;
  }
  if (lesions == 0) return std::nullopt;

  constexpr std::array kRates{0.25, 0.5, 1.0, 2.0, 4.0, 8.0};
  double hits = 0;
  for (const double rate : kRates) {
    double allowed = rate * slides.size();
    for (const auto& [probability, step] : by_probability) {
      hits += step.hits * (step.false_positives > allowed ? allowed / step.false_positives : 1);
      allowed -= step.false_positives;
      if (allowed < 0) break;
    }
  }
  return hits / lesions / kRates.size();
}

}  // namespace milgrad
