#include "milgrad/tools/cohort/layout.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/table.h"
#include "milgrad/tools/slide/text.h"

namespace milgrad {

TileLayout TileLayout::of(const FeatureHeader& header, std::vector<Point> corners) {
  return {std::move(corners),
          header.tile_extent,
          header.slide_mpp,
          {header.bounds_x, header.bounds_y},
          {header.slide_width, header.slide_height},
          header.slide_path};
}

SlideScales::SlideScales(ScaleOptions options) : options_(std::move(options)) {
  const std::string& unit = options_.coordinates;
  if (!unit.empty() && unit != "pixels" && unit != "microns")
    fail<UsageError>("--coordinates must be pixels or microns, not '{}'", unit);
  if (options_.slide_mpp && !(*options_.slide_mpp > 0)) fail<UsageError>("--slide-mpp must be positive");
  if (options_.mpp_table.empty()) return;
  const Table table = read_table(options_.mpp_table, {"slide_id", "mpp"});
  const size_t id = table.column({"slide_id", "slide", "filename"}), mpp = table.column({"mpp", "slide_mpp"});
  std::vector<std::string> ids;
  for (const TableRow& row : table.rows) {
    if (row[mpp].empty()) continue;
    const double value = parse_decimal(row[mpp]).value_or(0);
    require(value > 0, "{}: row {}: '{}' is not a µm/px", table.source, row.number, row[mpp]);
    ids.push_back(row[id]);
    table_mpps_.push_back(value);
  }
  table_ids_.emplace(table.source, std::move(ids));
}

SlideOptions SlideScales::of(const std::string& slide_id) const {
  SlideOptions options{.missing_mpp = options_.slide_mpp};
  for (const size_t row : table_ids_ ? table_ids_->find(slide_id) : std::vector<size_t>()) {
    require(options.override_mpp.value_or(table_mpps_[row]) == table_mpps_[row], "{}: gives {} two different µm/px",
            options_.mpp_table.string(), slide_id);
    options.override_mpp = table_mpps_[row];
  }
  return options;
}

TileLayout SlideScales::read_layout(const InputFile& features, FeatureHeader header) const {
  const SlideOptions stated = of(features.id);
  header.slide_mpp =
      stated.override_mpp.value_or(header.slide_mpp > 0 ? header.slide_mpp : stated.missing_mpp.value_or(0));
  if (header.unit == CoordinateUnit::kUnknown) {
    require(!options_.coordinates.empty(),
            "{}: doesn't say whether its coordinates are pixels or microns; state it with --coordinates",
            features.path.string());
    header.unit = options_.coordinates == "pixels" ? CoordinateUnit::kPixels : CoordinateUnit::kMicrons;
  }
  const std::vector<TileCorner> corners = read_corners(features.path, header);
  if (header.tile_extent == 0 && header.slide_mpp > 0)
    header.tile_extent = header.identity.tile_size * header.identity.mpp / header.slide_mpp;
  if (header.tile_extent == 0) header.tile_extent = static_cast<double>(grid_step(corners));
  require(header.tile_extent > 0, "{}: doesn't say how large its tiles are", features.path.string());
  std::vector<Point> points(corners.size());
  std::ranges::transform(corners, points.begin(), [](TileCorner corner) { return Point{corner[0], corner[1]}; });
  return TileLayout::of(header, std::move(points));
}

}  // namespace milgrad
