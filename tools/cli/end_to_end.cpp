#include "milgrad/tools/cli/end_to_end.h"

#include <atomic>
#include <csignal>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/shared_options.h"
#include "milgrad/tools/pipeline/tile_table.h"

namespace milgrad {
namespace {

std::atomic_bool stop_signalled = false;

struct Interrupted : std::exception {
  const char* what() const noexcept override { return "interrupted; the same command resumes from here"; }
};

}  // namespace

void add_tile_folder_options(CommandLine& line, TileInputs& inputs) {
  line.option("--tiles", &inputs.tiles, "A folder of PNG or JPEG tiles, to train from pixels");
  line.option("--slides", &inputs.slides,
              "A folder of slides, to train from pixels. Beside --features: their slides, for their bounds and scale");
}

void add_tile_run_options(CommandLine& line, TileInputs& inputs, TileRunOptions& tiles) {
  TilingOptions& tiling = inputs.cutting.tiling;
  line.option("--backbone", &tiles.backbone, "vgg19, resnet18 or resnet50");
  line.option("--weights", &tiles.weights, "A hub name or a file [timm/<backbone>.tv_in1k]");
  line.option("--tile-size", &tiling.size, "A tile's side in pixels [the tile files' own, or 224]");
  line.option("--mpp", &tiling.mpp, "Microns per pixel to cut slides at [0.5], or that the tile files have");
  line.option("--level", &tiling.level, "Cut tiles from this level of the slide instead");
  line.option("--roi", &inputs.cutting.roi, "A folder of annotations: tiles are cut inside them only");
  line.option("--macenko", &tiles.macenko, "Normalise each tile's stains, here and in predict");
  line.option("--memory", &tiles.memory, "GB for a step; what doesn't fit is computed twice");
}

Monitor stopping_on_signals(const Monitor& monitor) {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { stop_signalled = true; });
  return {monitor.note,
          [show = monitor.progress](const Progress& progress) {
            if (stop_signalled) throw Interrupted();
            show(progress);
          },
          monitor.command};
}

int end_to_end_table_command(CommandLine& line, const Monitor& monitor) {
  TrainOptions options;
  TileInputs inputs;
  TileRunOptions tiles;
  TileTableOptions table;
  std::vector<std::string> mapping;
  add_tile_folder_options(line, inputs);
  add_tile_run_options(line, inputs, tiles);
  line.option("--resnet18-weights", &table.resnet18_weights, "Of the ResNet18 baseline [timm/resnet18.tv_in1k]");
  add_scale_options(line, inputs.cutting.scale);
  add_group_option(line, inputs.cutting.groups);
  line.group("External test set");
  line.option("--external", &table.external, "A folder of slides or tiles");
  line.option("--external-labels", &table.external_labels, "Its table of slide_id and label");
  line.option("--external-roi", &table.external_cutting.roi, "Its slides' tumour outlines");
  add_label_options(line, options.labels, mapping);
  add_single_target_options(line, options);
  add_training_options(line, options);
  line.parse("milgrad table end-to-end --tiles msi-tiles --out table");
  finish_label_options(options.labels, mapping);
  options.compute = line.compute();
  table.external_cutting.scale = inputs.cutting.scale;
  table.external_cutting.groups = inputs.cutting.groups;
  if (inputs.slides.empty() && !table.external.empty()) inputs.cutting.scale = {};  // It is the external slides'.
  const TileDataset data = read_tile_dataset(inputs, options.labels, monitor);
  fmt::print("{}", end_to_end_table(options, tiles, table, data, stopping_on_signals(monitor)));
  return 0;
}

}  // namespace milgrad
