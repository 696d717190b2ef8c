#include "milgrad/tools/features/cutting.h"

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/tissue.h"

namespace milgrad {

namespace {

constexpr int kUsualTileSize = 256;
constexpr double kUsualTileMpp = 0.5;

}  // namespace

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
      patches_(options.patches.empty() ? std::nullopt : std::optional(PatchFiles(options.patches))),
      size_(options.tiling.size.value_or(patches_ ? patches_->tile_size().value_or(kUsualTileSize) : kUsualTileSize)),
      mpp_(options.tiling.mpp.value_or(kUsualTileMpp)),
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

Tiling SlideCutter::tiling_of(const Slide& slide, const std::optional<Patches>& patches) const {
  const std::optional<int> level = options_.tiling.level;
  const auto stated = [&] { return level ? tiling_at_level(slide, *level, size_) : tiling_at_mpp(slide, mpp_, size_); };
  if (!patches) return stated();
  const bool given = level || options_.tiling.mpp;
  require(given || patches->extent > 0,
          "{}: doesn't say how large its tiles are; state --tile-size, and --mpp or --level", patches->source);
  const Tiling tiling = given ? stated() : tiling_at_mpp(slide, slide.mpp() * patches->extent / size_, size_);
  constexpr double kExtentTolerance = 0.1;
  require(patches->extent == 0 || std::abs(tiling.extent - patches->extent) <= kExtentTolerance * patches->extent,
          "{}: its tiles span {:.0f} level-0 pixels, and --mpp or --level gives {:.0f}; leave that out",
          patches->source, patches->extent, tiling.extent);
  return tiling;
}

CutSlide SlideCutter::cut(const InputFile& input, const std::optional<Destination>& picture) const {
  std::optional<profiler::Span> stage(std::in_place, "open slide");
  CutSlide cut{std::make_shared<Slide>(input.path, scales_.of(input.id))};
  const Slide& slide = *cut.slide;
  const std::optional<Patches> patches = patches_ ? std::optional(patches_->read(input.id, slide)) : std::nullopt;
  cut.tiling = tiling_of(slide, patches);

  stage.emplace("find tissue");
  const Tissue tissue = find_tissue(slide);
  cut.tiles =
      patches ? patches->corners : tissue_tiles(slide, tissue, cut.tiling, kMinTissueCoverage, options_.overlap);
  if (rois_) {
    const Region region = read_region(roi_file(input), roles_, slide.bounds_offset());
    require_on_slide(region, {slide.width(), slide.height()}, roi_file(input));
    cut.tiles = region.tiles_inside(cut.tiles, cut.tiling.extent);
  }

  stage.emplace("tissue picture");
  if (picture) write_image(*picture, tissue_picture(tissue, cut.tiles, cut.tiling.extent));
  return cut;
}

Settings SlideCutter::settings() const {
  const std::optional<int> level = options_.tiling.level;
  return {{"--mpp", level || (patches_ && !options_.tiling.mpp) ? "" : fmt::format("{}", mpp_)},
          {"--level", level ? std::to_string(*level) : ""},
          {"--tile-size", std::to_string(size_)},
          {"--patches", patches_ ? "given" : ""},
          {"--roi", rois_ ? "given" : ""}};
}

Settings SlideCutter::settings(const InputFile& input) const {
  const Slide slide(input.path, scales_.of(input.id));
  Settings facts = {{"slide bytes", std::to_string(file_size(input.path))},
                    {"slide µm/px", fmt::format("{}", slide.mpp())}};
  if (patches_) {
    const Patches patches = patches_->read(input.id, slide);
    const std::string_view corners(reinterpret_cast<const char*>(patches.corners.data()),
                                   patches.corners.size() * sizeof(Point));
    facts["patches"] = fmt::format("{} of {} px", digest(corners), patches.extent);
  }
  if (!rois_) return facts;
  const Region region = read_region(roi_file(input), roles_, slide.bounds_offset());
  facts["region"] = fmt::format("of {} px² up to {},{}", region.area(), region.far_corner().x, region.far_corner().y);
  return facts;
}

}  // namespace milgrad
