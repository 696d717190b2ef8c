#include "outlined_slide.h"

#include <fmt/ranges.h>

#include <cmath>
#include <numbers>

#include "milgrad/engine/random.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/features/feature_file.h"
#include "milgrad/tools/slide/annotations.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

constexpr int kTilesAcrossAtScaleOne = 100, kCirclesAcrossAtScaleOne = 10, kVerticesAtScaleOne = 10'000;
constexpr int kCircleVertices = 32;
constexpr int64_t kTileSize = 256;
constexpr double kSlideMpp = 0.5;

// As a GeoJSON feature.
std::string circle(const char* group, Vertex centre, double radius, int vertices = kCircleVertices) {
  std::vector<std::string> points;
  for (int i = 0; i <= vertices; ++i) {
    const double angle = 2 * std::numbers::pi * (i % vertices) / vertices;
    points.push_back(
        fmt::format("[{:.3f},{:.3f}]", centre.x + radius * std::cos(angle), centre.y + radius * std::sin(angle)));
  }
  return fmt::format(R"({{"type":"Feature","properties":{{"classification":"{}"}},)"
                     R"("geometry":{{"type":"Polygon","coordinates":[[{}]]}}}})",
                     group, fmt::join(points, ","));
}

std::vector<std::string> circles_of(const std::string& layout, int scale, double side) {
  constexpr double kRadius = 0.3;       // Of the room that a circle has.
  constexpr double kWholeRadius = 0.7;  // Of the slide's side. It holds every cut-out.
  std::vector<std::string> circles;
  if (layout == "cutouts" || layout == "single")
    circles.push_back(circle("Tumor", {side / 2, side / 2}, kWholeRadius * side, scale * kVerticesAtScaleOne));
  if (layout == "single") return circles;

  const int across = std::lround(kCirclesAcrossAtScaleOne * std::sqrt(scale));
  const int count = across * across;
  const double cell = side / across;
  Random random(1);
  for (int i = 0; i < count; ++i) {
    const int row = i / across;
    const Vertex in_cell{(i % across + 0.5) * cell, (row + 0.5) * cell};
    if (layout == "scattered" || layout == "denser") {
      circles.push_back(circle("Tumor", {random.uniform(0, side), random.uniform(0, side)}, kRadius * cell));
    } else if (layout == "row") {
      circles.push_back(circle("Tumor", {(i + 0.5) * side / count, side / 2}, kRadius * side / count));
    } else {
      require(layout == "rings" || layout == "cutouts", "no layout is named '{}'", layout);
      if (layout == "rings") circles.push_back(circle("Tumor", in_cell, kRadius * cell));
      circles.push_back(circle("Exclusion", in_cell, kRadius * cell / 2));
    }
  }
  return circles;
}

// The features of a tile in the tumour are higher, so that a model calls it.
void write_square_bag(const std::filesystem::path& path, int64_t across, int64_t extent, const Region& tumor) {
  constexpr int64_t kWidth = 8;
  constexpr double kTumorTop = 0.6, kNormalTop = 0.2;  // As in the bags that the model is trained on.
  std::vector<Point> points;
  std::vector<TileCorner> corners;
  for (int64_t tile = 0; tile < across * across; ++tile) {
    const Point point{tile % across * extent, tile / across * extent};
    points.push_back(point);
    corners.push_back({point.x, point.y});
  }
  std::vector<float> features;
  Random random(1);
  for (const uint8_t inside : tumor.label_tiles(points, extent)) {
    for (int64_t j = 0; j < kWidth; ++j) features.push_back(random.uniform(0, inside != 0 ? kTumorTop : kNormalTop));
  }
  const FeatureHeader header{.width = kWidth,
                             .identity = {"generated", "none", kSlideMpp, kTileSize},
                             .tile_extent = static_cast<double>(extent),
                             .slide_width = across * extent,
                             .slide_height = across * extent,
                             .slide_mpp = kSlideMpp};
  write_features(path, header, [&](const AppendTiles& append) { append(features, corners); });
}

}  // namespace

void write_outlined_slide(const std::filesystem::path& folder, const std::string& layout, int scale) {
  constexpr int64_t kNormalAcross = 10;
  const int64_t across = std::llround(kTilesAcrossAtScaleOne * std::sqrt(scale));
  const int64_t extent = layout == "denser" ? std::llround(kTileSize / std::sqrt(scale)) : kTileSize;
  const std::filesystem::path outlines = folder / "annotations" / "outlined.geojson";
  write_whole(outlines, fmt::format("[{}]", fmt::join(circles_of(layout, scale, across * extent), ",")));
  write_square_bag(folder / "features" / "outlined.h5", across, extent, read_region(outlines));
  write_square_bag(folder / "features" / "normal.h5", kNormalAcross, extent, {});
  write_whole(folder / "labels.csv", "slide_id,label\noutlined,tumor\nnormal,normal\n");
}

}  // namespace milgrad
