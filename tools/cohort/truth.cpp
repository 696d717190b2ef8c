#include "milgrad/tools/cohort/truth.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/annotations.h"
#include "milgrad/tools/table/table.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

// A column named slide_id, or else every cell.
std::vector<std::string> read_id_list(const std::filesystem::path& path) {
  if (path.empty()) return {};
  const Table table = read_table(path, {"slide_id"});
  const std::optional<size_t> column = table.find({"slide_id"});
  std::vector<std::string> ids = column ? ColumnNames() : table.header;
  for (const TableRow& row : table.rows) {
    if (column) {
      ids.push_back(row[*column]);
    } else {
      ids.insert(ids.end(), row.cells.begin(), row.cells.end());
    }
  }
  std::erase(ids, "");
  return ids;
}

// Without the slide's size, outlines are off it if they lie wholly beyond its tiles.
void require_among_tiles(const Region& region, const TileLayout& layout, const std::filesystem::path& file) {
  const auto extent = static_cast<int64_t>(std::ceil(layout.extent));
  Point reach;
  for (const Point& corner : layout.corners)
    reach = {std::max(reach.x, corner.x + extent), std::max(reach.y, corner.y + extent)};
  require(region.empty() || region.area_within(reach) >= 1,
          "{}: its outlines lie off the slide, whose tiles end at ({}, {}). Were they drawn on another slide, or at "
          "another scale?",
          file.string(), reach.x, reach.y);
}

Region read_placed_region(const std::filesystem::path& file, const GroupRoles& roles, const TileLayout& layout,
                          const AnnotationOptions& options) {
  const bool from_qupath = folded(file.extension().string()) != ".xml";
  if (from_qupath && !layout.bounds_known && !options.zero_bounds) {
    fail<UsageError>(
        "{}: QuPath's outlines start at the slide's bounds, which another tool's files don't record. Give train or "
        "predict "
        "the slides' folder with --slides or, if their bounds start at 0,0 as Aperio's and Hamamatsu's do, add "
        "--zero-bounds",
        file.string());
  }
  Region region = read_region(file, roles, layout.bounds);
  if (layout.slide_size == Point{}) {
    require_among_tiles(region, layout, file);
  } else {
    require_on_slide(region, layout.slide_size, file);
  }
  return region;
}

}  // namespace

std::vector<std::optional<Region>> read_tumors(const AnnotationOptions& options, Cohort& cohort,
                                               const std::function<const TileLayout&(size_t slide)>& layout_of,
                                               const Monitor& monitor) {
  const profiler::Span stage("read annotations");
  std::vector<std::optional<Region>> tumors(cohort.slides.size());
  if (options.folder.empty()) {
    if (!options.groups.empty() || !options.partly_annotated.empty())
      fail<UsageError>("--group and --partly-annotated need --annotations");
    return tumors;
  }
  if (cohort.classes.size() != 2)
    fail<UsageError>("annotations mark the positive one of two classes, and there are {}", listed(cohort.classes));
  const AnnotationFolder folder(options.folder);
  const GroupRoles roles(options.groups);
  const std::vector<std::string> partly_ids = read_id_list(options.partly_annotated);
  const IdIndex partly(options.partly_annotated, partly_ids);

  std::set<std::filesystem::path> unmatched(folder.files().begin(), folder.files().end());
  std::set<std::string> unmatched_ids(partly_ids.begin(), partly_ids.end());
  std::map<std::string, std::vector<std::string>> unused;
  for (size_t i = 0; i < cohort.slides.size(); ++i) {
    const std::string& id = cohort.slides[i].input.id;
    const std::optional<std::filesystem::path> file = folder.find(id);
    const std::vector<size_t> listings = partly.find(id);
    if (file) unmatched.erase(*file);
    for (const size_t row : listings) unmatched_ids.erase(partly_ids[row]);
    if (cohort.slides[i].label == 0) {
      tumors[i].emplace();
      if (file) unused[fmt::format("not used, since the slide's label is '{}'", cohort.classes[0])].push_back(id);
    } else if (!listings.empty()) {
      unused["not used, since the slide is partly annotated"].push_back(id);
    } else if (!file) {
      unused[fmt::format("'{}' slides without one", cohort.classes[1])].push_back(id);
    } else if (Region region = read_placed_region(*file, roles, layout_of(i), options); region.empty()) {
      unused["not used, since they outline no area"].push_back(id);
    } else {
      const TileLayout& layout = layout_of(i);
      if (region.tiles_inside(layout.corners, layout.extent).empty())
        unused["give no tile labels, since they hold no tile"].push_back(id);
      tumors[i] = std::move(region);
    }
  }
  for (const auto& file : unmatched) unused["files that match none of the slides"].push_back(file.filename());
  for (const auto& id : unmatched_ids) unused["listed as partly annotated, but none of the slides"].push_back(id);
  for (const auto& [why, ids] : unused) {
    cohort.notes.push_back(fmt::format("annotations: {} ({}): {}", why, ids.size(), listed(ids)));
    monitor.note(cohort.notes.back());
  }
  const bool has_positive = std::ranges::count(cohort.slides, 1, &LabelledSlide::label) > 0;
  require(!has_positive || std::ranges::any_of(tumors, [](const auto& tumor) { return tumor && !tumor->empty(); }),
          "{}: holds no usable annotation of any '{}' slide", options.folder.string(), cohort.classes[1]);
  return tumors;
}

}  // namespace milgrad
