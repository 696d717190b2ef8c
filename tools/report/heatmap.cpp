#include "milgrad/tools/report/heatmap.h"

#include <algorithm>
#include <cmath>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr Rgb kFigureInk{30, 30, 30};
constexpr int kFigureMargin = 16, kLineHeight = 28, kLegendWidth = 360;

void draw_legend(Image& figure, Point corner, const ColourRamp& ramp) {
  constexpr int kBarHeight = 16;
  for (int x = 0; x < kLegendWidth; ++x) {
    figure.fill({corner.x + x, corner.y}, 1, kBarHeight, ramp.at(x / (kLegendWidth - 1.0F)));
  }
  for (int i = 0; i < 3; ++i) {
    const int x = i * (kLegendWidth - text_width(ramp.labels[i])) / 2;
    figure.print({corner.x + x, corner.y + kBarHeight + 6}, ramp.labels[i], kFigureInk);
  }
}

// The longest bar of 1, 2 or 5 times a power of ten microns that fits.
void draw_scale_bar(Image& figure, Point corner, double microns_a_pixel) {
  const double room = kLegendWidth * microns_a_pixel, power = std::pow(10, std::floor(std::log10(room)));
  double microns = power;
  if (room >= 2 * power) microns = 2 * power;
  if (room >= 5 * power) microns = 5 * power;
  figure.fill({corner.x, corner.y + 6}, std::lround(microns / microns_a_pixel), 6, kFigureInk);
  figure.print({corner.x, corner.y + 22}, fmt::format("{:g} mm", microns / 1000), kFigureInk);
}

}  // namespace

Rgb ColourRamp::at(float position) const {
  const int last_stop = static_cast<int>(stops.size()) - 1;
  const float scaled = std::clamp(position, 0.0F, 1.0F) * last_stop;
  const int stop = std::min(static_cast<int>(scaled), last_stop - 1);
  Rgb colour;
  for (int c = 0; c < 3; ++c) colour[c] = std::lround(std::lerp(stops[stop][c], stops[stop + 1][c], scaled - stop));
  return colour;
}

ColourRamp ramp_for(HeatScale scale) {
  if (scale == HeatScale::kRank) {
    return {{{{68, 1, 84}, {59, 82, 139}, {33, 145, 140}, {94, 201, 98}, {253, 231, 37}}},
            {"lowest", "median", "highest"}};
  }
  if (scale == HeatScale::kEvidence) {
    return {{{{20, 70, 150}, {115, 170, 215}, {245, 245, 245}, {245, 165, 75}, {170, 65, 0}}},
            {fmt::format("-{} against", kEvidenceRange), "0", fmt::format("+{} for", kEvidenceRange)}};
  }
  return {{{{250, 248, 240}, {250, 205, 130}, {235, 130, 60}, {170, 50, 70}, {70, 10, 70}}}, {"0", "0.5", "1"}};
}

std::vector<float> ramp_positions(const HeatLayer& layer) {
  require(std::ranges::all_of(layer.values, [](float value) { return std::isfinite(value); }),
          "the heatmap layer \"{}\" has a value that is not finite", layer.title);
  std::vector<float> positions(layer.values.begin(), layer.values.end());
  if (layer.scale == HeatScale::kEvidence) {
    for (float& value : positions) value = std::clamp(0.5F + value / (2 * kEvidenceRange), 0.0F, 1.0F);
  } else if (layer.scale == HeatScale::kRank) {
    std::vector<float> sorted = positions;
    std::ranges::sort(sorted);
    for (float& value : positions) {
      const auto ties = std::ranges::equal_range(sorted, value);
      value = (ties.begin() - sorted.begin() + 0.5F * ties.size()) / sorted.size();
    }
  }
  return positions;
}

Image paint_layer(const Overview& background, std::span<const Point> tiles, double extent, const HeatLayer& layer) {
  require(layer.values.size() == tiles.size(), "the heatmap layer \"{}\" has {} values for {} tiles", layer.title,
          layer.values.size(), tiles.size());
  const std::vector<float> positions = ramp_positions(layer);
  Image picture = background.image;
  std::vector<float> sums(picture.pixels.size() / 3), counts(sums.size());
  for (size_t i = 0; i < tiles.size(); ++i) {
    // Both corners are rounded from level 0, so errors can't add up across the slide.
    const Point from = background.to_pixels(tiles[i].x, tiles[i].y);
    const Point to = background.to_pixels(tiles[i].x + extent, tiles[i].y + extent);
    const int64_t right = std::min<int64_t>(std::max(to.x, from.x + 1), picture.width);
    const int64_t bottom = std::min<int64_t>(std::max(to.y, from.y + 1), picture.height);
    for (int64_t y = std::max<int64_t>(from.y, 0); y < bottom; ++y) {
      for (int64_t x = std::max<int64_t>(from.x, 0); x < right; ++x) {
        sums[y * picture.width + x] += positions[i];
        ++counts[y * picture.width + x];
      }
    }
  }
  // The tissue shows through in grey, since its own colours would shift the ramp's.
  const ColourRamp ramp = ramp_for(layer.scale);
  constexpr int kRampSteps = 1024;  // Finer than 8 bits can show.
  std::array<Rgb, kRampSteps + 1> colours;
  for (size_t i = 0; i < colours.size(); ++i) colours[i] = ramp.at(i / float{kRampSteps});
  for (size_t i = 0; i < sums.size(); ++i) {
    uint8_t* pixel = &picture.pixels[3 * i];
    const int grey = (pixel[0] + pixel[1] + pixel[2]) / 3;
    if (counts[i] == 0) {
      std::fill_n(pixel, 3, grey);
      continue;
    }
    const Rgb colour = colours[std::clamp<int>(kRampSteps * sums[i] / counts[i], 0, kRampSteps)];
    for (int c = 0; c < 3; ++c) pixel[c] = (3 * colour[c] + grey) / 4;  // Three parts colour to one of tissue.
  }
  return picture;
}

Image heatmap_figure(const Overview& background, std::span<const Point> tiles, double extent,
                     std::span<const HeatLayer> layers, std::optional<double> mpp) {
  const int panels = 1 + static_cast<int>(layers.size()), columns = panels == 4 ? 2 : std::min(panels, 3);
  int panel_width = std::max(background.image.width, kLegendWidth);
  for (const HeatLayer& layer : layers) panel_width = std::max(panel_width, text_width(layer.title));
  const int legend_top = kLineHeight + background.image.height + 8;
  const int step_x = panel_width + kFigureMargin, step_y = legend_top + 2 * kLineHeight;
  Image figure(kFigureMargin + columns * step_x, kFigureMargin + (panels + columns - 1) / columns * step_y);

  for (int i = 0; i < panels; ++i) {
    const Point corner{kFigureMargin + i % columns * step_x, kFigureMargin + i / columns * step_y};
    const Point picture{corner.x, corner.y + kLineHeight}, legend{corner.x, corner.y + legend_top};
    figure.print(corner, i == 0 ? "Slide" : layers[i - 1].title, kFigureInk);
    if (i == 0) {
      figure.paste(picture, background.image);
      if (mpp) draw_scale_bar(figure, legend, *mpp * background.downsample);
    } else {
      figure.paste(picture, paint_layer(background, tiles, extent, layers[i - 1]));
      draw_legend(figure, legend, ramp_for(layers[i - 1].scale));
    }
  }
  return figure;
}

Overview plain_background(std::span<const Point> tiles, double extent, int side) {
  constexpr Rgb kGlassGrey{243, 243, 243}, kTileGrey{200, 200, 200};
  double width = extent, height = extent;
  for (const Point& tile : tiles) {
    width = std::max(width, tile.x + extent);
    height = std::max(height, tile.y + extent);
  }
  Overview background{.downsample = std::max(width, height) / side};
  const Point size = background.to_pixels(width, height);
  background.image = Image(std::max<int>(size.x, 1), std::max<int>(size.y, 1), kGlassGrey);
  for (const Point& tile : tiles) {
    const Point from = background.to_pixels(tile.x, tile.y),
                to = background.to_pixels(tile.x + extent, tile.y + extent);
    background.image.fill(from, to.x - from.x, to.y - from.y, kTileGrey);
  }
  return background;
}

}  // namespace milgrad
