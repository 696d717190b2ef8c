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

// Every ramp changes steadily in lightness, and the signed one is blue against orange, so none needs red-green vision.
struct ColourRamp {
  Rgb at(float position) const;

  std::array<Rgb, 5> stops;
  std::array<std::string, 3> labels;
};

ColourRamp ramp_for(HeatScale scale);
// Each value's place on its ramp, from 0 to 1.
std::vector<float> ramp_positions(const HeatLayer& layer);

// One layer over the background, on the background's own pixels. Overlapping tiles are averaged.
Image paint_layer(const Overview& background, std::span<const Point> tiles, double extent, const HeatLayer& layer);

// The slide and each layer side by side, with titles, legends and, given the level-0 µm/px, a scale bar.
Image heatmap_figure(const Overview& background, std::span<const Point> tiles, double extent,
                     std::span<const HeatLayer> layers, std::optional<double> mpp);

// Stands in for read_thumbnail when only the tiles' places are known.
Overview plain_background(std::span<const Point> tiles, double extent, int side = 1024);

}  // namespace milgrad
