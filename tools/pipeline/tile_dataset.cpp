#include "milgrad/tools/pipeline/tile_dataset.h"

#include <algorithm>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/classes.h"
#include "milgrad/tools/inference/tile_model.h"
#include "milgrad/tools/slide/parallel_jobs.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

TileDataset dataset_of_tile_files(const TileInputs& inputs, const LabelOptions& labels) {
  const CuttingOptions& cutting = inputs.cutting;
  if (cutting.tiling.level || !cutting.roi.empty() || cutting.scale.slide_mpp || !cutting.scale.mpp_table.empty()) {
    fail<UsageError>("--level, --roi, --slide-mpp and --mpp-table are for --slides");
  }
  const std::string columns = labels.column + labels.slide_column + labels.patient_column + labels.split_column +
                              labels.site_column + labels.fold_column + labels.sheet;
  if (labels.table.empty() &&
      (!labels.classes.empty() || !labels.split_file.empty() || !labels.slide_table.empty() || !columns.empty())) {
    fail<UsageError>("--map, --split-file, --slide-table, --sheet and the columns' names need --labels");
  }
  if (!(cutting.tiling.mpp.value_or(1) > 0)) fail<UsageError>("--mpp must be positive");
  std::vector<TiledSlide> slides = list_tiled_slides({inputs.tiles});
  TileDataset data{.cohort = label_tiled_slides(labels, slides), .tiling = cutting.tiling};
  data.patients = join_patients(data.cohort, std::move(slides));
  data.tile_size =
      cutting.tiling.size ? *cutting.tiling.size : read_image(data.patients[0].slides[0].files[0].path).width;
  data.mpp = cutting.tiling.mpp.value_or(0);
  return data;
}

TileDataset dataset_of_slides(const TileInputs& inputs, const LabelOptions& labels, const Monitor& monitor) {
  if (labels.table.empty()) fail<UsageError>("--slides needs --labels");
  TileDataset data{.cohort = read_cohort(labels, list_inputs({inputs.slides}, InputKind::kSlide)),
                   .tiling = inputs.cutting.tiling};
  constexpr double kUsualMpp = 0.5, kMppTolerance = 0.1;
  constexpr int kUsualSize = 224;
  if (!data.tiling.level) data.tiling.mpp = data.tiling.mpp.value_or(kUsualMpp);
  data.tile_size = data.tiling.size.value_or(kUsualSize);
  data.tiling.size = data.tile_size;
  CuttingOptions cutting = inputs.cutting;
  cutting.tiling = data.tiling;
  const SlideCutter cutter(cutting);
  std::vector<LabelledSlide>& rows = data.cohort.slides;
  std::vector<TiledSlide> slides(rows.size());
  const int64_t count = std::ssize(rows), together = cpu_threads();
  for (int64_t first = 0; first < count; first += together) {
    monitor.progress({"find tissue", 1.0 * first / count, first, "slides"});
    run_jobs(std::min(together, count - first),
             [&](int64_t i) { slides[first + i] = TiledSlide::cut(rows[first + i].input, cutter); });
  }
  monitor.progress({"find tissue", 1, count, "slides"});

  std::vector<std::string> empty;
  data.mpp = data.tiling.mpp.value_or(slides[0].tiling.mpp);
  for (const TiledSlide& slide : slides) {
    require(std::abs(slide.tiling.mpp - data.mpp) <= kMppTolerance * data.mpp,
            "{}: its tiles have {:.3f} µm/px instead of {:.3f}; cut by --mpp", slide.input.path.string(),
            slide.tiling.mpp, data.mpp);
    if (slide.size() == 0) empty.push_back(slide.input.id);
  }
  std::erase_if(rows, [&](const LabelledSlide& row) { return std::ranges::binary_search(empty, row.input.id); });
  require(!rows.empty(), "{}: no slide has a tissue tile", inputs.slides.string());
  if (!empty.empty()) {
    data.cohort.notes.push_back(fmt::format("left out, slides without tiles ({}): {}", empty.size(), listed(empty)));
  }
  data.patients = join_patients(data.cohort, std::move(slides));
  return data;
}

}  // namespace

std::string TileDataset::digest() const {
  std::string text;
  for (const TiledPatient& patient : patients) {
    for (const TiledSlide& slide : patient.slides) {
      std::string tiles = fmt::format("{} {}\n", slide.input.id, slide.layout.extent);
      for (const TileFile& file : slide.files)
        tiles += fmt::format("{} {}\n", file.path.filename().string(), file_size(file.path));
      for (const Point& corner : slide.layout.corners) tiles += fmt::format("{} {}\n", corner.x, corner.y);
      text += milgrad::digest(tiles);
    }
  }
  return milgrad::digest(text);
}

void TileDataset::check_tiles(const Monitor& monitor) const {
  const TileSource source = tile_source(patients, {.size = tile_size}, Device::cpu());
  constexpr int kPatientsAThread = 4;  // Between two reports of progress.
  const int64_t count = std::ssize(patients), together = kPatientsAThread * cpu_threads();
  for (int64_t first = 0; first < count; first += together) {
    monitor.progress({"check tiles", 1.0 * first / count, first, "patients"});
    run_jobs(std::min(together, count - first), [&](int64_t i) {
      const TileLoader load = source.make_loader();
      Image tile(tile_size, tile_size);
      const int patient = static_cast<int>(first + i);
      for (int index = 0; index < patients[patient].size(); ++index) load({patient, index}, tile.pixels.data());
    });
  }
  monitor.progress({"check tiles", 1, count, "patients"});
}

TileDataset read_tile_dataset(const TileInputs& inputs, const LabelOptions& labels, const Monitor& monitor) {
  const profiler::Span stage("read cohort");
  if (inputs.tiles.empty() == inputs.slides.empty()) fail<UsageError>("give one of --tiles and --slides");
  TileDataset data =
      inputs.slides.empty() ? dataset_of_tile_files(inputs, labels) : dataset_of_slides(inputs, labels, monitor);
  if (data.tile_size < TileModel::kLeastTile || data.tile_size > TileModel::kMostTile) {
    fail<UsageError>("tiles of {} pixels can't be trained on: give a --tile-size from {} to {}", data.tile_size,
                     TileModel::kLeastTile, TileModel::kMostTile);
  }
  return data;
}

}  // namespace milgrad
