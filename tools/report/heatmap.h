#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "milgrad/tools/slide/overview.h"

namespace milgrad {

enum class HeatScale {
  kRank,         // Attention. Raw scores have no unit, so the colour is a tile's percentile within its slide.
  kEvidence,     // Signed, on the fixed scale ±kEvidenceRange, so that a normal slide looks quiet.
  kProbability,  // 0 to 1.
};

// In logits, for evidence given as a tile's term of the logit times the number of tiles: the logit that the slide
// would get if every tile added as much.
inline constexpr float kEvidenceRange = 10;

struct HeatLayer {
  std::string title;
  HeatScale scale = HeatScale::kRank;
  std::span<const float> values;  // One a tile.
};

// One layer over the background, on the background's own pixels. Overlapping tiles are averaged.
Image paint_layer(const Overview& background, std::span<const Point> tiles, double extent, const HeatLayer& layer);

// The slide and each layer side by side, with titles, legends and, given the level-0 µm/px, a scale bar.
Image heatmap_figure(const Overview& background, std::span<const Point> tiles, double extent,
                     std::span<const HeatLayer> layers, std::optional<double> mpp);

// Stands in for read_thumbnail when only the tiles' places are known.
Overview plain_background(std::span<const Point> tiles, double extent, int side = 1024);

}  // namespace milgrad
