#include "milgrad/tools/features/layout.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/table.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {

TileLayout TileLayout::of(const FeatureHeader& header, std::vector<Point> corners) {
  return {std::move(corners),
          header.tile_extent,
          header.slide_mpp,
          {header.bounds_x, header.bounds_y},
          {header.slide_width, header.slide_height},
          header.slide_path,
          header.ours};
}

SlideScales::SlideScales(ScaleOptions options) : options_(std::move(options)) {
  const std::string& unit = options_.coordinates;
  if (!unit.empty() && unit != "pixels" && unit != "microns")
    fail<UsageError>("--coordinates must be pixels or microns, not '{}'", unit);
  if (options_.slide_mpp && !(*options_.slide_mpp > 0)) fail<UsageError>("--slide-mpp must be positive");
  if (!options_.slides.empty()) {
    slides_ = list_inputs({options_.slides}, InputKind::kSlide);
    std::vector<std::string> slide_ids(slides_.size());
    std::ranges::transform(slides_, slide_ids.begin(), &InputFile::id);
    slide_ids_.emplace(options_.slides, std::move(slide_ids));
  }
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

void SlideScales::consult_slide(const std::string& slide_id, TileLayout& layout) const {
  const std::vector<size_t> found = slide_ids_ ? slide_ids_->find(slide_id) : std::vector<size_t>();
  if (found.empty()) return;
  layout.slide_path = slides_[found[0]].path;
  if (layout.bounds_known) return;  // Our own files record the rest.
  const Slide slide(layout.slide_path, of(slide_id));
  require_slide_size(slide, layout.slide_size, slide_id);
  layout.slide_size = {slide.width(), slide.height()};
  layout.bounds = slide.bounds_offset();
  layout.bounds_known = true;
  if (slide.has_mpp()) layout.slide_mpp = slide.mpp();
}

TileLayout SlideScales::read_layout(const InputFile& features, FeatureHeader header) const {
  const SlideOptions stated = of(features.id);
  TileLayout layout = TileLayout::of(header, {});
  consult_slide(features.id, layout);
  layout.slide_mpp =
      stated.override_mpp.value_or(layout.slide_mpp > 0 ? layout.slide_mpp : stated.missing_mpp.value_or(0));
  header.slide_mpp = layout.slide_mpp;
  if (header.unit == CoordinateUnit::kUnknown) {
    require(!options_.coordinates.empty(),
            "{}: doesn't say whether its coordinates are pixels or microns; state it with --coordinates",
            features.path.string());
    header.unit = options_.coordinates == "pixels" ? CoordinateUnit::kPixels : CoordinateUnit::kMicrons;
  }
  const std::vector<TileCorner> corners = read_corners(features.path, header);
  if (layout.extent == 0 && layout.slide_mpp > 0) layout.extent = header.tile_microns / layout.slide_mpp;
  if (layout.extent == 0) layout.extent = static_cast<double>(grid_step(corners));
  require(layout.extent > 0, "{}: doesn't say how large its tiles are", features.path.string());
  const Point size = layout.slide_size;
  for (const auto& [x, y] : corners) {
    require(size == Point{} || (x < size.x + layout.extent && y < size.y + layout.extent),
            "{}: its tile at {}, {} lies outside its slide of {} x {} pixels", features.path.string(), x, y, size.x,
            size.y);
    layout.corners.push_back({x, y});
  }
  return layout;
}

void require_slide_size(const Slide& slide, Point recorded, const std::string& source) {
  // CLAM records a level's size and downsample, whose product is a little off.
  const auto fits = [](int64_t said, int64_t side) {
    const int64_t one_percent = side / 100;
    return said == 0 || std::abs(said - side) <= one_percent;
  };
  require(fits(recorded.x, slide.width()) && fits(recorded.y, slide.height()),
          "{}: is for a slide of {} x {} pixels, and {} has {} x {}", source, recorded.x, recorded.y,
          slide.path().string(), slide.width(), slide.height());
}

}  // namespace milgrad
