#pragma once

#include <span>
#include <vector>

#include "milgrad/tools/slide/mask.h"
#include "milgrad/tools/slide/overview.h"
#include "milgrad/tools/slide/tiles.h"

namespace milgrad {

struct TissueOptions {
  // Bounds on Otsu's threshold of saturation (0 to 255). Unbounded, it splits blank glass in two, splits a crop that
  // is all tissue, and puts pale tissue with the glass when there is dark tissue beside it.
  int min_threshold = 12, max_threshold = 16;
  double gap_microns = 48;             // Narrower gaps are closed.
  double min_island_microns2 = 4'000;  // Smaller specks are dropped.
  double max_hole_microns2 = 40'000;   // Smaller holes, such as fat cells and vessels, are filled.
};

struct Tissue {
  // The share of a level-0 square that is tissue.
  double coverage(Point corner, double extent) const;

  Overview overview;
  Mask mask;  // On the overview's pixels.
  int threshold = 0;
};

// Works at 8 µm/px, or coarser where that would take over 8 million pixels.
Tissue find_tissue(const Slide& slide, const TissueOptions& options = {});
Tissue find_tissue(Overview overview, double slide_mpp, const TissueOptions& options = {});

inline constexpr double kMinTissueCoverage = 0.25;

// The grid's tiles that are at least `min_coverage` tissue, in tile_grid's order. A tile spans `overlap` steps.
std::vector<Point> tissue_tiles(const Slide& slide, const Tissue& tissue, const Tiling& tiling,
                                double min_coverage = kMinTissueCoverage, int overlap = 1);

// The slide with the tissue's outline in green, the tiles outlined, and everything outside them dimmed.
Image tissue_picture(const Tissue& tissue, std::span<const Point> tiles, double extent, int side = 1024);

}  // namespace milgrad
