#include "milgrad/tools/slide/tissue.h"

#include <algorithm>
#include <cmath>

namespace milgrad {
namespace {

constexpr double kMaskMpp = 8, kMaxMaskPixels = 8e6;

// HSV saturation, or 0 for what is coloured but not stain: blue and green pens, black pens and scanner borders.
// Both haematoxylin and eosin absorb green most, so stained tissue is never much greener than it is red.
uint8_t stain_saturation(const uint8_t* pixel) {
  constexpr int kMostGreenOverRed = 15;
  constexpr int kBlackBelow = 40;
  constexpr int kDarkBelow = 120, kGreyChromaBelow = 16;
  const int red = pixel[0];
  const int green = pixel[1];
  const int blue = pixel[2];
  const int high = std::max({red, green, blue});
  const int chroma = high - std::min({red, green, blue});
  const bool pen = green > red + kMostGreenOverRed;
  const bool black = high < kBlackBelow || (high < kDarkBelow && chroma < kGreyChromaBelow);
  return pen || black ? 0 : 255 * chroma / high;
}

// The value at or below which pixels are background: the split with the most variance between its two sides.
int otsu_threshold(const std::vector<uint8_t>& values) {
  std::array<int64_t, 256> counts{};
  for (const uint8_t value : values) ++counts[value];
  double total = 0, below = 0, below_total = 0, best_variance = 0;
  for (int value = 0; value < 256; ++value) total += 1.0 * value * counts[value];
  int best = 0;
  for (int value = 0; value < 255; ++value) {
    below += counts[value];
    below_total += 1.0 * value * counts[value];
    const double above = values.size() - below;
    if (below == 0 || above == 0) continue;
    const double variance = below * above * std::pow(below_total / below - (total - below_total) / above, 2);
    if (variance > best_variance) {
      best_variance = variance;
      best = value;
    }
  }
  return best;
}

// Widens the ones, and then the zeros by as much.
void close_gaps(Mask& mask, double radius) {
  for (int pass = 0; pass < 2; ++pass) {
    mask = widened(mask, radius);
    mask.invert();
  }
}

}  // namespace

double Tissue::coverage(Point corner, double extent) const {
  const Point from = overview.to_pixels(corner.x, corner.y);
  const Point to = overview.to_pixels(corner.x + extent, corner.y + extent);
  const int64_t columns = std::max<int64_t>(to.x - from.x, 1);
  const int64_t rows = std::max<int64_t>(to.y - from.y, 1);
  int64_t covered = 0;
  for (int64_t y = from.y; y < from.y + rows; ++y) {
    for (int64_t x = from.x; x < from.x + columns; ++x) covered += mask.holds(x, y) ? 1 : 0;
  }
  return 1.0 * covered / (columns * rows);
}

Tissue find_tissue(const Slide& slide, const TissueOptions& options) {
  const double for_memory = std::sqrt(1.0 * slide.width() * slide.height() / kMaxMaskPixels);
  return find_tissue(read_overview(slide, std::max({kMaskMpp / slide.mpp(), for_memory, 1.0})), slide.mpp(), options);
}

Tissue find_tissue(Overview overview, double slide_mpp, const TissueOptions& options) {
  const double mpp = slide_mpp * overview.downsample;
  Mask mask(overview.image.width, overview.image.height);
  for (size_t i = 0; i < mask.pixels.size(); ++i) mask.pixels[i] = stain_saturation(&overview.image.pixels[3 * i]);
  const int threshold = std::clamp(otsu_threshold(mask.pixels), options.min_threshold, options.max_threshold);
  for (uint8_t& pixel : mask.pixels) pixel = pixel > threshold ? 1 : 0;

  close_gaps(mask, options.gap_microns / 2 / mpp + 0.5);
  for (const Island& island : find_islands(mask)) {
    if (island_area(island) * mpp * mpp >= options.min_island_microns2) continue;
    for (const PixelRun& run : island) mask.set(run, 0);
  }
  fill_holes(mask, options.max_hole_microns2 / (mpp * mpp));
  return {std::move(overview), std::move(mask), threshold};
}

std::vector<Point> tissue_tiles(const Slide& slide, const Tissue& tissue, const Tiling& tiling, double min_coverage,
                                int overlap) {
  return tile_grid(slide.width(), slide.height(), tiling.extent / overlap,
                   [&](Point corner) { return tissue.coverage(corner, tiling.extent) >= min_coverage; });
}

Image tissue_picture(const Tissue& tissue, std::span<const Point> tiles, double extent, int side) {
  constexpr Rgb kBlack{0, 0, 0}, kOutline{0, 200, 90};
  constexpr float kDimming = 0.2F;
  constexpr int kLeastOutlinedSide = 6;  // Smaller tiles would be all outline.
  const Overview view = rescaled(tissue.overview, side);
  Image picture = view.image;
  picture.fill({0, 0}, picture.width, picture.height, kBlack, kDimming);
  for (const Point& tile : tiles) {
    const Point from = view.to_pixels(tile.x, tile.y);
    const Point to = view.to_pixels(tile.x + extent, tile.y + extent);
    const int gap = to.x - from.x >= kLeastOutlinedSide ? 1 : 0;
    for (int64_t y = std::max<int64_t>(from.y + gap, 0); y < std::min<int64_t>(to.y, picture.height); ++y) {
      for (int64_t x = std::max<int64_t>(from.x + gap, 0); x < std::min<int64_t>(to.x, picture.width); ++x) {
        std::copy_n(view.image.at(x, y), 3, picture.at(x, y));
      }
    }
  }
  const double scale = view.downsample / tissue.overview.downsample;
  const auto inside = [&](int x, int y) {
    return tissue.mask.holds(static_cast<int64_t>((x + 0.5) * scale), static_cast<int64_t>((y + 0.5) * scale));
  };
  for (int y = 1; y < picture.height; ++y) {
    for (int x = 1; x < picture.width; ++x) {
      const bool here = inside(x, y);
      if (here != inside(x - 1, y) || here != inside(x, y - 1)) picture.fill({x - 1, y - 1}, 2, 2, kOutline);
    }
  }
  return picture;
}

}  // namespace milgrad
