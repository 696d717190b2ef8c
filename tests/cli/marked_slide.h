#pragma once

#include "milgrad/tools/report/map_writer.h"
#include "milgrad/tools/report/predictions.h"
#include "milgrad/tools/slide/annotation_formats.h"
#include "milgrad/tools/slide/pyramid.h"

namespace milgrad {

// A blank slide whose levels have downsamples that are not whole, with one black tile in its far corner. That tile
// alone gets high scores, and an annotation goes round it.
struct MarkedSlide {
  static constexpr int64_t kWidth = 30'001, kHeight = 20'003;
  static constexpr Point kBounds{700, 300};

  // Writes marked.tiff, and what `predict` would into marked/.
  explicit MarkedSlide(const std::filesystem::path& folder) {
    const std::filesystem::path path = folder / "marked.tiff";
    write_pyramid(path, {kWidth, kHeight, 0.25}, [](Point) { return std::nullopt; });
    extent = tiling_at_level(Slide(path), 1, 256).extent;
    const std::vector<Point> grid = tile_grid(kWidth - 1024, kHeight - 1024, extent, [](Point) { return true; });
    marker = grid.back();
    write_pyramid(path, {kWidth, kHeight, 0.25}, [&](Point corner) -> std::optional<Image> {
      if (corner.x + 256 < marker.x || corner.y + 256 < marker.y) return std::nullopt;
      Image tile(256, 256);
      tile.fill({marker.x - corner.x, marker.y - corner.y}, std::llround(extent), std::llround(extent), {0, 0, 0});
      return tile;
    });
    const double left = marker.x, top = marker.y, right = left + extent, bottom = top + extent;
    write_asap(folder / "outlines/marked.xml",
               std::vector<DrawnShape>{{"tumor", {{{left, top}, {right, top}, {right, bottom}, {left, bottom}}}}});

    SlideScores scores{{.predictions = {0.1, 0.9}, .tiles = std::ssize(grid)}};
    scores.layout = {grid, extent, 0.25, kBounds, {kWidth, kHeight}, path};
    for (const Point& tile : grid) {
      const float high = tile == marker ? 1 : 0;
      for (auto* values : {&scores.attention, &scores.evidence, &scores.tile_probability})
        values->insert(values->end(), {0, high});
    }
    const ModelInfo model{.classes = {"normal", "tumor"}};
    const Monitor quiet;
    MapWriter({.annotations = folder / "outlines"}, {}, model, quiet)
        .write(OutputFolder(folder, "predict"), "marked", scores);
  }

  Point marker;
  double extent = 0;
};

}  // namespace milgrad
