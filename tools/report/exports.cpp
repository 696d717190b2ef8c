#include "milgrad/tools/report/exports.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/cut_outs.h"
#include "milgrad/tools/report/heatmap.h"
#include "milgrad/tools/slide/pyramid.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

std::string regions_geojson(const std::vector<DrawnShape>& shapes, const std::string& class_name, Point bounds) {
  const std::string name =
      nlohmann::json(class_name).dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
  std::string text = R"({"type":"FeatureCollection","features":[)";
  for (const DrawnShape& shape : shapes) {
    text += &shape == shapes.data() ? "\n" : ",\n";
    text += R"({"type":"Feature","geometry":{"type":"Polygon","coordinates":[)";
    for (const Outline& ring : shape.outlines) {
      text += &ring == shape.outlines.data() ? "[" : ",[";
      for (size_t i = 0; i <= ring.size(); ++i) {  // GeoJSON repeats the first vertex.
        const Vertex& at = ring[i % ring.size()];
        text += fmt::format("{}[{:.2f},{:.2f}]", i == 0 ? "" : ",", at.x - bounds.x, at.y - bounds.y);
      }
      text += "]";
    }
    text += R"(]},"properties":{"objectType":"annotation","classification":{"name":)" + name;
    text += R"(,"color":[200,0,0]}}})";  // QuPath refuses a class without a colour.
  }
  text += "\n]}\n";
  return text;
}

// A cell, in the pyramid's pixels.
struct HeatSquare {
  Point from, to;
  Tint tint;
};

// `corner` is that of `tile`, one of the pyramid's.
void paint_plain_square(Image& tile, Point corner, const HeatSquare& square) {
  Rgb colour = kPlainTissue;
  apply_tint(colour.data(), square.tint);
  const Point from{square.from.x - corner.x, square.from.y - corner.y};
  tile.fill(from, square.to.x - square.from.x, square.to.y - square.from.y, colour);
}

// `tissue` shows the same part of the slide as `tile`.
void paint_tissue_square(Image& tile, Point corner, const HeatSquare& square, const Image& tissue) {
  const int64_t left = std::max<int64_t>(square.from.x - corner.x, 0);
  const int64_t top = std::max<int64_t>(square.from.y - corner.y, 0);
  const int64_t right = std::min<int64_t>(square.to.x - corner.x, tile.width);
  const int64_t bottom = std::min<int64_t>(square.to.y - corner.y, tile.height);
  for (int64_t y = top; y < bottom && left < right; ++y) {
    std::copy_n(tissue.at(left, y), 3 * (right - left), tile.at(left, y));
    if (square.tint.opacity == 0) continue;
    for (int64_t x = left; x < right; ++x) apply_tint(tile.at(x, y), square.tint);
  }
}

}  // namespace

void write_regions(const Destination& for_qupath, const Destination& for_asap, const SlideMaps& maps, Point bounds) {
  const std::vector<DrawnShape>& shapes = maps.regions();
  write_whole(for_qupath, regions_geojson(shapes, maps.class_name(), bounds));
  std::vector<DrawnShape> rings;  // ASAP has no holes, so they become cut-outs, as in Camelyon16.
  rings.reserve(shapes.size());
  for (const DrawnShape& shape : shapes) rings.push_back({maps.class_name(), {shape.outlines[0]}});
  for (const Outline& cut_out : cut_outs_of(shapes)) rings.push_back({"Exclusion", {cut_out}});
  write_asap(for_asap, rings);
}

void write_heat_pyramid(const Destination& destination, const SlideMaps& maps, const Overview* overview,
                        double slide_mpp) {
  // A cell is one of JPEG's 16-pixel blocks, which keeps its edges sharp.
  constexpr int kCellPixels = 16, kTileSize = 256, kLongestSide = 1 << 16;
  const Point size = maps.slide_size();
  const Overview scale{.downsample =
                           std::max(maps.cell_side() / kCellPixels, std::max(size.x, size.y) / (1.0 * kLongestSide))};
  const HeatLayer& layer = maps.main_layer();
  // Readers work out a level's downsample from its size, so the margin makes every level's a whole number.
  constexpr int kLevelStep = 4;
  int64_t coarsest = 1;
  while (std::max(size.x, size.y) / scale.downsample > static_cast<double>(kTileSize * coarsest))
    coarsest *= kLevelStep;
  const auto padded = [&](int64_t length) {
    return coarsest * std::llround(std::ceil(length / scale.downsample / coarsest));
  };
  const PyramidOptions options{.width = padded(size.x),
                               .height = padded(size.y),
                               .mpp = slide_mpp * scale.downsample,
                               .tile_size = kTileSize,
                               .quality = 90};

  std::map<std::pair<int64_t, int64_t>, std::vector<HeatSquare>> by_tile;
  for (size_t i = 0; i < maps.cells().size(); ++i) {
    const Point& cell = maps.cells()[i];
    const HeatSquare square{scale.to_pixels(cell.x, cell.y),
                            scale.to_pixels(cell.x + maps.cell_side(), cell.y + maps.cell_side()),
                            layer.tint(layer.values[i])};
    for (int64_t row = square.from.y / kTileSize; row * kTileSize < square.to.y; ++row) {
      for (int64_t column = square.from.x / kTileSize; column * kTileSize < square.to.x; ++column)
        by_tile[{column * kTileSize, row * kTileSize}].push_back(square);
    }
  }
  write_pyramid(destination, options, [&](Point corner) -> std::optional<Image> {
    const auto squares = by_tile.find({corner.x, corner.y});
    if (squares == by_tile.end()) return std::nullopt;
    Image tile(kTileSize, kTileSize);
    if (overview == nullptr) {
      for (const HeatSquare& square : squares->second) paint_plain_square(tile, corner, square);
      return tile;
    }
    const int64_t side = std::llround(std::ceil(kTileSize * scale.downsample));
    const Point origin{std::llround(corner.x * scale.downsample), std::llround(corner.y * scale.downsample)};
    const Image tissue = cropped(*overview, scale.downsample, {origin, {side, side}}).image;
    for (const HeatSquare& square : squares->second) paint_tissue_square(tile, corner, square, tissue);
    return tile;
  });
}

}  // namespace milgrad
