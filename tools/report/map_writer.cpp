#include "milgrad/tools/report/map_writer.h"

#include <algorithm>
#include <bit>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/exports.h"
#include "milgrad/tools/report/predictions.h"
#include "milgrad/tools/report/slide_figure.h"
#include "milgrad/tools/slide/annotation_formats.h"
#include "milgrad/tools/slide/parallel_jobs.h"

namespace milgrad {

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
  const Verdict verdict = target_tools(model_.target).verdict(scores.predictions, model_, model_.threshold);
  const SlideMaps maps(scores, model_, verdict);
  std::optional<Slide> slide;
  std::optional<Overview> overview, close_up;
  try {
    const profiler::Span stage("read overview");
    if (!layout.corners.empty() && is_regular_file(layout.slide_path)) {
      slide.emplace(layout.slide_path);
      const Point size{slide->width(), slide->height()};
      require(layout.slide_size == size, "{}: has another size", layout.slide_path.string());
      // A power of two is usually a stored level, or one that the JPEG decoder shrinks for nothing.
      overview = read_overview(*slide, std::bit_ceil<uint64_t>((std::max(size.x, size.y) - 1) / page_pixels_ + 1));
      if (!maps.layers().empty()) close_up = tissue_close_up(*slide, *overview, maps);
    }
  } catch (const std::runtime_error& error) {
    monitor_.note(fmt::format("{}: its maps show no slide: {}", slide_id, error.what()));
  }

  const SlidePage page{slide_id,
                       scores,
                       verdict,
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
    jobs.emplace_back(staged("draw heatmap", [&] {
      const Overview background = close_up ? *close_up : plain_close_up(maps);
      write_image(file("heatmap.png"), slide_figure(page, background));
      write_image(file("preview.jpg"), slide_preview(page, background));
    }));
    jobs.emplace_back(staged("write pyramid",
                             [&] { write_heat_pyramid(file("heatmap.tiff"), maps, page.overview, layout.slide_mpp); }));
  }
  if (maps.calls_tiles()) {
    jobs.emplace_back(staged(
        "write regions", [&] { write_regions(file("regions.geojson"), file("regions.xml"), maps, layout.bounds); }));
  }
  run_jobs(std::ssize(jobs), [&](int64_t job) { jobs[job](); });
}

}  // namespace milgrad
