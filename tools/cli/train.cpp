#include "milgrad/engine/distributed/launcher.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/end_to_end.h"
#include "milgrad/tools/cli/shared_options.h"

namespace milgrad {

int train_command(CommandLine& line, const Monitor& monitor) {
  TrainOptions options;
  ClamRunOptions clam;
  TileInputs inputs;
  TileRunOptions tiles;
  std::vector<std::string> mapping;
  line.option("--features", &clam.features, "A folder of feature files, to train a head on");
  add_tile_folder_options(line, inputs);
  line.option("--recipe", &options.recipe,
              "clam-sb, clam-mb, abmil, clam-mixed or ms-clam [clam-sb; with --annotations, ms-clam]. "
              "From pixels: attention-contrastive, attention or tile-baseline [the first]");
  add_label_options(line, options.labels, mapping);
  add_training_options(line, options);
  line.option("--only-fold", &options.only_folds, "Train these folds, from 1. The last task to end finishes the run");
  line.group("Slides");
  add_annotation_options(line, clam.annotations);
  add_scale_options(line, clam.scale);
  line.group("On features");
  add_clam_options(line, clam);
  line.option("--subtyping", &clam.losses.subtyping, "Classes exclude one another within a slide");
  line.option("--annotated-share", &clam.annotated_share, "The share of the annotated slides that give tile labels");
  line.option("--phase-one-only", &clam.phase_one_only, "Stop clam-mixed after its first phase");
  line.group("From pixels");
  add_tile_run_options(line, inputs, tiles);
  line.option("--deep-head", &tiles.deep_head, "Give a ResNet's tile-baseline the other recipes' classifier");
  line.option("--bag-size", &tiles.bag_size, "Tiles in a bag [8]");
  line.option("--batch", &tiles.batch, "Bags in a step [12], or tiles for tile-baseline [96]");
  line.parse("milgrad train --features features --labels labels.csv --annotations annotations --out run");
  finish_label_options(options.labels, mapping);
  options.compute = line.compute();
  if (!clam.features.empty()) clam.scale.slides = std::exchange(inputs.slides, {});
  if (int{clam.features.empty()} + int{inputs.tiles.empty()} + int{inputs.slides.empty()} != 2)
    fail<UsageError>("give one of --features, --tiles and --slides");
  std::optional<MetricsFile> metrics;
  if (clam.features.empty()) {
    line.refuse_group("On features", "is for --features");
    if (!clam.annotations.folder.empty() || !clam.annotations.partly_annotated.empty())
      fail<UsageError>("--annotations is for --features; --roi keeps tiles within outlines");
    inputs.cutting.scale = clam.scale;
    inputs.cutting.groups = clam.annotations.groups;
    tiles.ranks = job_ranks = join_ranks();
    if (tiles.ranks) options.compute.local_rank = rank_on_node();
    const bool follows = tiles.ranks && tiles.ranks->rank() > 0;
    const Monitor shown = follows ? Monitor() : monitor;
    const TileDataset data = read_tile_dataset(inputs, options.labels, shown);
    metrics = train_on_tiles(options, tiles, data, stopping_on_signals(shown));
    if (follows) return 0;
  } else {
    line.refuse_group("From pixels", "is for --tiles and --slides");
    if (options.labels.table.empty()) fail<UsageError>("--features needs --labels");
    metrics = train_folds_on_features(options, clam, monitor);
  }
  if (!metrics) {
    fmt::print("the last task to end finishes the run, as does the same command without --only-fold\n");
    return 0;
  }
  fmt::print("{}", metrics->summary());
  fmt::print("report: {}\n", (options.out / "report.html").string());
  fmt::print("model: {}\n", (options.out / "model.safetensors").string());
  return 0;
}

}  // namespace milgrad
