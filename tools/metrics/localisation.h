#pragma once

#include <optional>
#include <span>
#include <vector>

#include "milgrad/tools/slide/region.h"

namespace milgrad {

inline constexpr float kCalled = 0.5F;

// How strongly each tile is called tumour, from 0 to 1: its probability or, from a model that gives none, a rising
// function of its evidence that reaches kCalled at +5.
std::vector<float> tile_strengths(const std::vector<float>& probabilities, const std::vector<float>& evidence);

// One slide's tiles with their strengths. A tile is called tumour at kCalled or more.
struct TileMap {
  std::span<const Point> corners;
  std::span<const float> probabilities;
  double extent = 0;
};

// For a tumour slide: the overlap of the called tiles with the truth, both painted at downsample 32.
// Nothing when both are empty.
std::optional<double> dice_score(const TileMap& tiles, const Region& truth);

// For a normal slide: the share of tiles that are not called. Nothing without tiles.
std::optional<double> tile_specificity(const TileMap& tiles);

struct Detection {
  double probability = 0;
  Point position;
};

// One detection for each connected patch of called tiles, at the centre of its most probable tile.
std::vector<Detection> detect_lesions(const TileMap& tiles);

// What one slide adds to Camelyon16's FROC.
struct LesionMatches {
  int lesions = 0;                      // Without isolated tumour cells.
  std::vector<double> hits;             // The best probability on each lesion that was found.
  std::vector<double> false_positives;  // Their probabilities.
};

// `truth` is empty for a normal slide. `mpp` is at level 0.
LesionMatches match_lesions(std::span<const Detection> detections, const Region& truth, double mpp);

// The mean sensitivity at 1/4, 1/2, 1, 2, 4 and 8 false positives a slide, interpolated linearly between thresholds.
// Nothing without lesions.
std::optional<double> froc_score(std::span<const LesionMatches> slides);

}  // namespace milgrad
