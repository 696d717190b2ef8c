#include "milgrad/tools/report/exports.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/cut_outs.h"
#include "milgrad/tools/report/tile_outlines.h"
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

}  // namespace

void write_regions(const Destination& for_qupath, const Destination& for_asap, const SlideMaps& maps, Point bounds) {
  const std::vector<DrawnShape> shapes = outline_tiles(maps.called_cells(), maps.cell_side());
  write_whole(for_qupath, regions_geojson(shapes, maps.class_name(), bounds));
  std::vector<DrawnShape> rings;  // ASAP has no holes, so they become cut-outs, as in Camelyon16.
  rings.reserve(shapes.size());
  for (const DrawnShape& shape : shapes) rings.push_back({maps.class_name(), {shape.outlines[0]}});
  for (const Outline& cut_out : cut_outs_of(shapes)) rings.push_back({"Exclusion", {cut_out}});
  write_asap(for_asap, rings);
}

void write_heat_pyramid(const Destination& destination, const SlideMaps& maps, double slide_mpp) {
  // A cell is one of JPEG's 16-pixel blocks, which keeps its edges sharp and its colour flat.
  constexpr int kCellPixels = 16, kTileSize = 256, kLongestSide = 1 << 16;
  const Point size = maps.slide_size();
  const Overview scale{.downsample =
                           std::max(maps.cell_side() / kCellPixels, std::max(size.x, size.y) / (1.0 * kLongestSide))};
  const HeatLayer& layer = *maps.find(maps.main_scale());
  const ColourRamp ramp = ramp_for(layer.scale);
  const std::vector<float> positions = ramp_positions(layer);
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

  struct Square {
    Point from, to;
    Rgb colour;
  };
  std::map<std::pair<int64_t, int64_t>, std::vector<Square>> by_tile;
  for (size_t i = 0; i < maps.cells().size(); ++i) {
    const Point& cell = maps.cells()[i];
    const Square square{scale.to_pixels(cell.x, cell.y),
                        scale.to_pixels(cell.x + maps.cell_side(), cell.y + maps.cell_side()), ramp.at(positions[i])};
    for (int64_t row = square.from.y / kTileSize; row * kTileSize < square.to.y; ++row) {
      for (int64_t column = square.from.x / kTileSize; column * kTileSize < square.to.x; ++column)
        by_tile[{column * kTileSize, row * kTileSize}].push_back(square);
    }
  }
  write_pyramid(destination, options, [&](Point corner) -> std::optional<Image> {
    const auto squares = by_tile.find({corner.x, corner.y});
    if (squares == by_tile.end()) return std::nullopt;
    Image tile(kTileSize, kTileSize);
    for (const auto& [from, to, colour] : squares->second)
      tile.fill({from.x - corner.x, from.y - corner.y}, to.x - from.x, to.y - from.y, colour);
    return tile;
  });
}

}  // namespace milgrad
