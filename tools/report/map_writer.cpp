#include "milgrad/tools/report/map_writer.h"

#include <algorithm>
#include <bit>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/exports.h"
#include "milgrad/tools/slide/annotation_formats.h"
#include "milgrad/tools/slide/parallel_jobs.h"

namespace milgrad {
namespace {

void write_figures(const std::filesystem::path& folder, const SlidePage& page) {
  const profiler::Span stage("draw heatmap");
  constexpr int kSlideSide = 640, kPlainSide = 360, kPreviewSide = 240;
  const SlideMaps& maps = page.maps;
  const Overview background = page.overview != nullptr ? rescaled(*page.overview, kSlideSide)
                                                       : plain_background(maps.cells(), maps.cell_side(), kPlainSide);
  std::vector<HeatLayer> layers = maps.layers();
  for (HeatLayer& layer : layers) {
    if (layer.scale == HeatScale::kEvidence)
      layer.title += fmt::format(" (p = {:.2f})", page.scores.probabilities[page.scores.shown_class()]);
  }
  const double mpp = page.scores.layout.slide_mpp;
  write_image(folder / "heatmap.png", heatmap_figure(background, maps.cells(), maps.cell_side(), layers,
                                                     mpp > 0 ? std::optional(mpp) : std::nullopt));
  write_image(folder / "preview.jpg", paint_layer(rescaled(background, kPreviewSide), maps.cells(), maps.cell_side(),
                                                  *maps.find(maps.main_scale())));
}

}  // namespace

MapWriter::MapWriter(const MapOptions& options, const std::vector<std::string>& groups, const ModelInfo& model,
                     const Monitor& monitor)
    : page_pixels_(options.page_pixels), roles_(groups), model_(model), monitor_(monitor) {
  if (page_pixels_ < 1280 || page_pixels_ > 8192) fail<UsageError>("--page-pixels must be from 1280 to 8192");
  if (!options.annotations.empty()) annotations_.emplace(options.annotations);
  if (options.slides.empty()) return;
  slides_ = list_inputs({options.slides}, InputKind::kSlide);
  std::vector<std::string> ids(slides_.size());
  std::ranges::transform(slides_, ids.begin(), &InputFile::id);
  slide_ids_.emplace(options.slides, std::move(ids));
}

std::filesystem::path MapWriter::slide_path(const std::string& slide_id, const TileLayout& layout) const {
  const std::vector<size_t> found = slide_ids_ ? slide_ids_->find(slide_id) : std::vector<size_t>();
  return found.empty() ? layout.slide_path : slides_[found[0]].path;
}

// Outlines are shown as they were drawn, so a group needs no role here.
std::vector<PageOutline> MapWriter::annotation(const std::string& slide_id, Point bounds) const {
  std::vector<PageOutline> outlines;
  try {
    const auto file = annotations_ ? annotations_->find(slide_id) : std::nullopt;
    for (const DrawnShape& shape : file ? read_shapes(*file, bounds) : std::vector<DrawnShape>()) {
      const std::optional<GroupRole> role = roles_.find(shape.group);
      for (size_t i = 0; i < shape.outlines.size() && role != GroupRole::kIgnore; ++i)
        outlines.push_back({shape.outlines[i], i > 0 || shape.negative || role == GroupRole::kCutOut});
    }
  } catch (const Error& error) {
    monitor_.note(fmt::format("{}: its page shows no annotation: {}", slide_id, error.what()));
  }
  return outlines;
}

void MapWriter::write(const std::filesystem::path& folder, const std::string& slide_id, const SlideScores& scores,
                      const std::function<void()>& beside) const {
  // Another tool's feature file says less about its slide than the slide does.
  SlideScores known = scores;
  TileLayout& layout = known.layout;
  std::optional<Slide> slide;
  std::optional<Overview> overview;
  try {
    const profiler::Span stage("read overview");
    if (const auto path = slide_path(slide_id, layout); !layout.corners.empty() && is_regular_file(path)) {
      slide.emplace(path);
      const Point size{slide->width(), slide->height()};
      require(layout.slide_size == size || layout.slide_size == Point{}, "{}: has another size", path.string());
      // A power of two is usually a stored level, or one that the JPEG decoder shrinks for nothing.
      overview = read_overview(*slide, std::bit_ceil<uint64_t>((std::max(size.x, size.y) - 1) / page_pixels_ + 1));
      layout.slide_size = size;
      if (layout.slide_mpp == 0 && slide->has_mpp()) layout.slide_mpp = slide->mpp();
    }
  } catch (const std::runtime_error& error) {
    monitor_.note(fmt::format("{}: its maps show no slide: {}", slide_id, error.what()));
  }

  const SlideMaps maps(known, model_);
  const SlidePage page{slide_id,
                       known,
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
  const std::function<void()> write_page = staged("write page", [&] { write_slide_page(folder / "index.html", page); });
  std::vector<std::function<void()>> jobs = {beside, write_page};
  if (scores.tile_image)
    jobs = {[&] {
      beside();
      write_page();
    }};
  if (!maps.cells().empty()) {
    jobs.emplace_back([&] { write_figures(folder, page); });
    jobs.emplace_back(
        staged("write pyramid", [&] { write_heat_pyramid(folder / "heatmap.tiff", maps, layout.slide_mpp); }));
    jobs.emplace_back(staged("write regions", [&] { write_regions(folder, maps, layout.bounds); }));
  }
  run_jobs(std::ssize(jobs), [&](int64_t job) { jobs[job](); });
}

}  // namespace milgrad
