#include "milgrad/tools/report/heatmap.h"

#include <algorithm>
#include <cmath>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

struct OutlinePen {
  Rgb colour;
  int width;
  bool dashed = false;
};

// The shares of the way from `from` to `to` between which a coordinate is from 0 to `size`. The first is the larger
// if it never is.
std::pair<double, double> visible_shares(double from, double to, int size) {
  if (from == to) return from >= 0 && from <= size ? std::pair(0.0, 1.0) : std::pair(1.0, 0.0);
  const double at_zero = -from / (to - from);
  const double at_size = (size - from) / (to - from);
  return {std::min(at_zero, at_size), std::max(at_zero, at_size)};
}

// Stamps the pen's square at every pixel along the outline.
void stroke_outline(Image& picture, const Overview& view, const Outline& outline, const OutlinePen& pen) {
  constexpr double kDashPeriod = 10, kDashLength = 4;  // In pixels.
  const auto in_pixels = [&](const Vertex& at) {
    return Vertex{(at.x - view.origin.x) / view.downsample, (at.y - view.origin.y) / view.downsample};
  };
  double walked = 0;
  for (size_t i = 0; i < outline.size(); ++i) {
    const Vertex from = in_pixels(outline[i]);
    const Vertex to = in_pixels(outline[(i + 1) % outline.size()]);
    // A vertex may lie far outside of the picture, so only the visible stretch is walked.
    const auto across = visible_shares(from.x, to.x, picture.width);
    const auto down = visible_shares(from.y, to.y, picture.height);
    const double first = std::max({0.0, across.first, down.first});
    const double last = std::min({1.0, across.second, down.second});
    const double length = (last - first) * std::hypot(to.x - from.x, to.y - from.y);
    if (!(length > 0)) continue;
    const int steps = std::ceil(std::min<double>(length, picture.width + picture.height));
    for (int step = 0; step < steps; ++step) {
      walked += length / steps;
      if (pen.dashed && std::fmod(walked, kDashPeriod) > kDashLength) continue;
      const double share = std::lerp(first, last, 1.0 * step / steps);
      const Point corner{std::llround(std::lerp(from.x, to.x, share) - pen.width / 2.0),
                         std::llround(std::lerp(from.y, to.y, share) - pen.width / 2.0)};
      picture.fill(corner, pen.width, pen.width, pen.colour);
    }
  }
}

}  // namespace

Image paint_layer(const Overview& background, std::span<const Point> cells, double side, const HeatLayer& layer) {
  require(layer.values.size() == cells.size(), "the heatmap layer \"{}\" has {} values for {} tiles", layer.title,
          layer.values.size(), cells.size());
  Image picture = background.image;
  std::vector<Tint> tints(picture.pixels.size() / 3);
  for (size_t i = 0; i < cells.size(); ++i) {
    const Tint tint = layer.tint(layer.values[i]);
    if (tint.opacity == 0) continue;
    // Both corners are rounded from level 0, so errors can't add up across the slide.
    const Point from = background.to_pixels(cells[i].x, cells[i].y);
    const Point to = background.to_pixels(cells[i].x + side, cells[i].y + side);
    const int64_t right = std::min<int64_t>(std::max(to.x, from.x + 1), picture.width);
    const int64_t bottom = std::min<int64_t>(std::max(to.y, from.y + 1), picture.height);
    for (int64_t y = std::max<int64_t>(from.y, 0); y < bottom; ++y) {
      for (int64_t x = std::max<int64_t>(from.x, 0); x < right; ++x) {
        Tint& strongest = tints[y * picture.width + x];
        if (tint.opacity > strongest.opacity) strongest = tint;
      }
    }
  }
  for (size_t i = 0; i < tints.size(); ++i) {
    if (tints[i].opacity > 0) apply_tint(&picture.pixels[3 * i], tints[i]);
  }
  return picture;
}

void draw_outlines(Image& picture, const Overview& view, std::span<const PageOutline> annotation,
                   std::span<const Outline> regions) {
  // style.css has the same colours.
  constexpr Rgb kAnnotationBlack{17, 17, 17}, kRegionGreen{40, 235, 0};
  // A small picture gets thin lines, which would otherwise hide what they go round.
  constexpr int kSmallSide = 320;
  const bool is_small = std::max(picture.width, picture.height) <= kSmallSide;
  const int thin = is_small ? 1 : 2;
  const int wide = thin + 2;
  const int band = is_small || annotation.empty() ? 2 : wide;
  for (const PageOutline& drawn : annotation) stroke_outline(picture, view, drawn.vertices, {kWhite, wide});
  for (const Outline& region : regions) stroke_outline(picture, view, region, {kRegionGreen, band});
  for (const PageOutline& drawn : annotation)
    stroke_outline(picture, view, drawn.vertices, {.colour = kAnnotationBlack, .width = thin, .dashed = drawn.cut_out});
}

SlidePart tissue_part(std::span<const Point> cells, double side, Point slide_size) {
  constexpr double kMarginShare = 0.03;  // Of the longer side.
  const auto [leftmost, rightmost] = std::ranges::minmax(cells, {}, &Point::x);
  const auto [highest, lowest] = std::ranges::minmax(cells, {}, &Point::y);
  const Point near{leftmost.x, highest.y};
  const Point far{rightmost.x + std::llround(std::ceil(side)), lowest.y + std::llround(std::ceil(side))};
  const int64_t margin = std::llround(kMarginShare * std::max(far.x - near.x, far.y - near.y));
  // The margin ends at the slide's edge, but a tile that hangs over it stays whole.
  const Point corner{std::max<int64_t>(near.x - margin, 0), std::max<int64_t>(near.y - margin, 0)};
  const Point end{std::clamp(slide_size.x, far.x, far.x + margin), std::clamp(slide_size.y, far.y, far.y + margin)};
  return {corner, {std::max<int64_t>(end.x - corner.x, 1), std::max<int64_t>(end.y - corner.y, 1)}};
}

Overview plain_background(std::span<const Point> cells, double side, double downsample, const SlidePart& part) {
  constexpr Rgb kGlassGrey{246, 246, 246};
  Overview background{.downsample = downsample, .origin = part.corner};
  const Point size = background.to_pixels(part.corner.x + part.size.x, part.corner.y + part.size.y);
  background.image = Image(std::max<int>(size.x, 1), std::max<int>(size.y, 1), kGlassGrey);
  for (const Point& cell : cells) {
    const Point from = background.to_pixels(cell.x, cell.y);
    const Point to = background.to_pixels(cell.x + side, cell.y + side);
    background.image.fill(from, to.x - from.x, to.y - from.y, kPlainTissue);
  }
  return background;
}

}  // namespace milgrad
