#include "milgrad/tools/report/map_writer.h"

#include <algorithm>
#include <bit>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/exports.h"
#include "milgrad/tools/report/predictions.h"
#include "milgrad/tools/slide/annotation_formats.h"
#include "milgrad/tools/slide/parallel_jobs.h"

namespace milgrad {
namespace {

void write_figures(const Destination& figure, const Destination& preview, const SlidePage& page) {
  const profiler::Span stage("draw heatmap");
  constexpr int kSlideSide = 640, kPlainSide = 360, kPreviewSide = 240;
  const SlideMaps& maps = page.maps;
  const Overview background = page.overview != nullptr ? rescaled(*page.overview, kSlideSide)
                                                       : plain_background(maps.cells(), maps.cell_side(), kPlainSide);
  std::vector<HeatLayer> layers = maps.layers();
  for (HeatLayer& layer : layers) {
    if (layer.scale == HeatScale::kEvidence)
      layer.title += fmt::format(" (p = {:.2f})", page.scores.predictions[page.scores.shown_output()]);
  }
  const double mpp = page.scores.layout.slide_mpp;
  write_image(figure, heatmap_figure(background, maps.cells(), maps.cell_side(), layers,
                                     mpp > 0 ? std::optional(mpp) : std::nullopt));
  write_image(preview, paint_layer(rescaled(background, kPreviewSide), maps.cells(), maps.cell_side(),
                                   *maps.find(maps.main_scale())));
}

}  // namespace

MapWriter::MapWriter(const MapOptions& options, const std::vector<std::string>& groups, const ModelInfo& model,
                     const Monitor& monitor)
    : page_pixels_(options.page_pixels), roles_(groups), model_(model), monitor_(monitor) {
  constexpr int kLeastPixels = 1280, kMostPixels = 8192;
  if (page_pixels_ < kLeastPixels || page_pixels_ > kMostPixels)
    fail<UsageError>("--page-pixels must be from {} to {}", kLeastPixels, kMostPixels);
  if (!options.annotations.empty()) annotations_.emplace(options.annotations);
}

// Outlines are shown as they were drawn, so a group needs no role here.
std::vector<PageOutline> MapWriter::annotation(const std::string& slide_id, Point bounds) const {
  std::vector<PageOutline> outlines;
  try {
    const auto file = annotations_ ? annotations_->find(slide_id) : std::nullopt;
    for (const DrawnShape& shape : file ? read_shapes(*file, bounds) : std::vector<DrawnShape>()) {
      const std::optional<GroupRole> role = roles_.find(shape.group);
      if (role == GroupRole::kIgnore) continue;
      for (size_t i = 0; i < shape.outlines.size(); ++i) {
        const bool is_hole = i > 0;
        outlines.push_back(
            {.vertices = shape.outlines[i], .cut_out = is_hole || shape.negative || role == GroupRole::kCutOut});
      }
    }
  } catch (const Error& error) {
    monitor_.note(fmt::format("{}: its page shows no annotation: {}", slide_id, error.what()));
  }
  return outlines;
}

void MapWriter::write(const OutputFolder& folder, const std::string& slide_id, const SlideScores& scores) const {
  const std::string prefix = slide_folder(slide_id) + "/";
  for (const char* name : {"tiles.csv", "tiles.geojson", "slide.json", "top_tiles.png", "index.html", "heatmap.png",
                           "preview.jpg", "heatmap.tiff", "regions.geojson", "regions.xml"})
    folder.reserve({prefix + name});
  const size_t start = folder.moment();
  draw(folder, slide_id, scores, [&] { write_tile_outputs(folder, slide_id, scores, model_); });
  folder.remove_all(prefix, start);
}

void MapWriter::redraw(const OutputFolder& folder, const std::string& slide_id, const SlideScores& scores) const {
  draw(folder, slide_id, scores, [] {});
}

void MapWriter::draw(const OutputFolder& folder, const std::string& slide_id, const SlideScores& scores,
                     const std::function<void()>& beside) const {
  const auto file = [&](const char* name) { return folder.file(slide_folder(slide_id) + "/" + name); };
  const TileLayout& layout = scores.layout;
  std::optional<Slide> slide;
  std::optional<Overview> overview;
  try {
    const profiler::Span stage("read overview");
    if (!layout.corners.empty() && is_regular_file(layout.slide_path)) {
      slide.emplace(layout.slide_path);
      const Point size{slide->width(), slide->height()};
      require(layout.slide_size == size, "{}: has another size", layout.slide_path.string());
      // A power of two is usually a stored level, or one that the JPEG decoder shrinks for nothing.
      overview = read_overview(*slide, std::bit_ceil<uint64_t>((std::max(size.x, size.y) - 1) / page_pixels_ + 1));
    }
  } catch (const std::runtime_error& error) {
    monitor_.note(fmt::format("{}: its maps show no slide: {}", slide_id, error.what()));
  }

  const SlideMaps maps(scores, model_);
  const SlidePage page{slide_id,
                       scores,
                       model_,
                       maps,
                       overview ? &*slide : nullptr,
                       overview ? &*overview : nullptr,
                       annotation(slide_id, layout.bounds)};
  const auto staged = [](const char* name, const auto& work) {
    return [name, work] {
      const profiler::Span stage(name);
      work();
    };
  };
  // The first two may both ask for a tile's pixels, which only one thread may do.
  const std::function<void()> write_page = staged("write page", [&] { write_slide_page(file("index.html"), page); });
  std::vector<std::function<void()>> jobs = {beside, write_page};
  if (scores.tile_image)
    jobs = {[&] {
      beside();
      write_page();
    }};
  if (!maps.layers().empty()) {
    jobs.emplace_back([&] { write_figures(file("heatmap.png"), file("preview.jpg"), page); });
    jobs.emplace_back(
        staged("write pyramid", [&] { write_heat_pyramid(file("heatmap.tiff"), maps, layout.slide_mpp); }));
  }
  if (!maps.layers().empty() && maps.calls_tiles()) {
    jobs.emplace_back(staged(
        "write regions", [&] { write_regions(file("regions.geojson"), file("regions.xml"), maps, layout.bounds); }));
  }
  run_jobs(std::ssize(jobs), [&](int64_t job) { jobs[job](); });
}

}  // namespace milgrad
