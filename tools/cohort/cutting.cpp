#include "milgrad/tools/cohort/cutting.h"

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/tissue.h"

namespace milgrad {

FeatureHeader CutSlide::header() const {
  return {.tiles = std::ssize(tiles),
          .identity = {.mpp = tiling.mpp, .tile_size = tiling.size},
          .tile_extent = tiling.extent,
          .slide_width = slide->width(),
          .slide_height = slide->height(),
          .slide_mpp = slide->mpp(),
          .bounds_x = slide->bounds_offset().x,
          .bounds_y = slide->bounds_offset().y,
          .slide_path = absolute(slide->path()).lexically_normal()};
}

SlideCutter::SlideCutter(const CuttingOptions& options)
    : options_(options),
      size_(options.tiling.size.value_or(256)),
      mpp_(options.tiling.mpp.value_or(0.5)),
      scales_(options.scale),
      roles_(options.groups) {
  if (options.tiling.mpp && options.tiling.level) fail<UsageError>("give --mpp or --level, not both");
  check_tiling(mpp_, size_);
  if (!options.roi.empty()) rois_.emplace(options.roi);
}

std::filesystem::path SlideCutter::roi_file(const InputFile& input) const {
  const auto file = rois_->find(input.id);
  require(file.has_value(), "{}: has no region for {}", options_.roi.string(), input.id);
  return *file;
}

CutSlide SlideCutter::cut(const InputFile& input, const std::filesystem::path& picture) const {
  std::optional<profiler::Span> stage(std::in_place, "open slide");
  CutSlide cut{std::make_shared<Slide>(input.path, scales_.of(input.id))};
  const Slide& slide = *cut.slide;
  const std::optional<int> level = options_.tiling.level;
  cut.tiling = level ? tiling_at_level(slide, *level, size_) : tiling_at_mpp(slide, mpp_, size_);

  stage.emplace("find tissue");
  const Tissue tissue = find_tissue(slide);
  cut.tiles = tissue_tiles(slide, tissue, cut.tiling, kMinTissueCoverage, options_.overlap);
  if (rois_)
    cut.tiles = read_region(roi_file(input), roles_, slide.bounds_offset()).tiles_inside(cut.tiles, cut.tiling.extent);

  stage.emplace("tissue picture");
  if (!picture.empty()) write_image(picture, tissue_picture(tissue, cut.tiles, cut.tiling.extent));
  return cut;
}

Settings SlideCutter::settings() const {
  const std::optional<int> level = options_.tiling.level;
  return {{"--mpp", level ? "" : fmt::format("{}", mpp_)},
          {"--level", level ? std::to_string(*level) : ""},
          {"--tile-size", std::to_string(size_)},
          {"--roi", rois_ ? "given" : ""}};
}

Settings SlideCutter::settings(const InputFile& input) const {
  const Slide slide(input.path, scales_.of(input.id));
  Settings facts = {{"slide bytes", std::to_string(file_size(input.path))},
                    {"slide µm/px", fmt::format("{}", slide.mpp())}};
  if (!rois_) return facts;
  const Region region = read_region(roi_file(input), roles_, slide.bounds_offset());
  facts["region"] = fmt::format("of {} px² up to {},{}", region.area(), region.far_corner().x, region.far_corner().y);
  return facts;
}

}  // namespace milgrad
