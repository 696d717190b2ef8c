#include "milgrad/tools/cohort/tile_cohort.h"

#include <algorithm>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/cases.h"
#include "milgrad/tools/cohort/classes.h"
#include "milgrad/tools/cohort/sites.h"
#include "milgrad/tools/table/ids.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

// The least step between two columns or two rows of tiles.
double spacing_of(const std::vector<Point>& positions) {
  int64_t least = INT64_MAX;
  for (const auto axis : {&Point::x, &Point::y}) {
    std::vector<int64_t> places(positions.size());
    std::ranges::transform(positions, places.begin(), axis);
    std::ranges::sort(places);
    for (size_t i = 1; i < places.size(); ++i) {
      if (places[i] > places[i - 1]) least = std::min(least, places[i] - places[i - 1]);
    }
  }
  return least == INT64_MAX ? 1 : least;
}

Cohort cohort_of_class_folders(const std::vector<TiledSlide>& slides) {
  Cohort cohort;
  for (const TiledSlide& slide : slides) {
    if (slide.files.empty() || slide.files[0].label.empty()) {
      fail<UsageError>("{}: no class folder gives {} a label. Give --labels, or lay tiles out as <class>/<slide>/*.png",
                       slide.input.path.string(), slide.input.id);
    }
    const TileFile& file = slide.files[0];
    const int label = std::ranges::find(cohort.classes, folded(file.label), folded) - cohort.classes.begin();
    if (label == std::ssize(cohort.classes)) cohort.classes.push_back(file.label);
    cohort.slides.push_back(
        {slide.input, file.patient, file.site, label, Subset::kTrain, !tcga_patient(file.patient).empty()});
  }
  std::vector<std::string> sorted = cohort.classes;
  std::ranges::sort(sorted, {}, folded);
  use_classes(cohort, sorted);
  return cohort;
}

}  // namespace

TiledSlide TiledSlide::cut(const InputFile& input, const SlideCutter& cutter) {
  const CutSlide slide = cutter.cut(input);
  return {input, {}, TileLayout::of(slide.header(), slide.tiles), slide.tiling};
}

std::vector<TiledSlide> list_tiled_slides(const std::vector<std::filesystem::path>& folders) {
  std::map<std::string, TiledSlide> by_id;
  for (const std::filesystem::path& folder : folders) {
    for (TileFile& file : list_tiles(folder)) {
      std::vector<TileFile>& files = by_id[file.slide].files;
      const TileFile& first = files.empty() ? file : files[0];
      require(first.path.parent_path() == file.path.parent_path(), "slide {} has tiles in two folders, {} and {}",
              file.slide, first.path.parent_path().string(), file.path.parent_path().string());
      files.push_back(std::move(file));
    }
  }
  std::vector<TiledSlide> slides;
  for (auto& [id, slide] : by_id) {
    slide.input = {id, slide.files[0].path.parent_path()};
    if (std::ranges::all_of(slide.files, [](const TileFile& file) { return file.position.has_value(); })) {
      for (const TileFile& file : slide.files) slide.layout.corners.push_back(*file.position);
      slide.layout.extent = spacing_of(slide.layout.corners);
      slide.layout.bounds_known = false;
    }
    slides.push_back(std::move(slide));
  }
  return slides;
}

Cohort label_tiled_slides(const LabelOptions& options, const std::vector<TiledSlide>& slides) {
  std::vector<InputFile> inputs;
  std::set<std::string> in_test_folder;
  for (const TiledSlide& slide : slides) {
    inputs.push_back(slide.input);
    if (!slide.files.empty() && slide.files[0].set == "test") in_test_folder.insert(slide.input.id);
  }
  Cohort cohort = options.table.empty() ? cohort_of_class_folders(slides) : read_cohort(options, inputs);
  if (options.table.empty() && !options.site_map.empty()) merge_sites(cohort, options.site_map);
  if (std::ranges::count(cohort.slides, Subset::kTrain, &LabelledSlide::subset) < std::ssize(cohort.slides)) {
    return cohort;
  }
  for (LabelledSlide& slide : cohort.slides) {
    if (in_test_folder.contains(slide.input.id)) slide.subset = Subset::kTest;
  }
  return cohort;
}

int TiledPatient::size() const {
  int tiles = 0;
  for (const TiledSlide& slide : slides) tiles += slide.size();
  return tiles;
}

std::pair<const TiledSlide&, int> TiledPatient::locate(int tile) const {
  size_t slide = 0;
  while (tile >= slides.at(slide).size()) {
    tile -= slides[slide].size();
    ++slide;
  }
  return {slides[slide], tile};
}

std::vector<TiledPatient> join_patients(Cohort& cohort, std::vector<TiledSlide> slides) {
  std::map<std::string, TiledSlide*> slide_of_id;
  for (TiledSlide& slide : slides) slide_of_id[slide.input.id] = &slide;
  std::vector<TiledPatient> patients;
  std::vector<LabelledSlide> rows;
  for (const Case& joined : group_cases(cohort)) {
    LabelledSlide& row = rows.emplace_back(cohort.slides[joined.slides[0]]);
    if (joined.slides.size() > 1) row.input.id = row.patient;
    TiledPatient& patient = patients.emplace_back();
    for (const size_t slide : joined.slides)
      patient.slides.push_back(std::move(*slide_of_id.at(cohort.slides[slide].input.id)));
  }
  cohort.slides = std::move(rows);
  return patients;
}

}  // namespace milgrad
