#include <fmt/ranges.h>

#include "milgrad/engine/distributed/launcher.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/end_to_end/tile_recipes.h"
#include "milgrad/models/registry.h"
#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/end_to_end.h"
#include "milgrad/tools/cli/shared_options.h"
#include "milgrad/tools/pipeline/several_targets.h"

namespace milgrad {
namespace {

constexpr const char* kLeftToOtherTasks =
    "the last task to end finishes the run, as does the same command without --only-fold";

// Returns false, and changes nothing, if there are several.
bool take_single_target(const TargetColumns& targets, TrainOptions& options) {
  const size_t survivals = options.labels.has_classes() ? 0 : 1;
  if (targets.classes.size() + targets.values.size() + survivals > 1) return false;
  if (targets.positives.size() > 1) fail<UsageError>("give --positive once for one target");
  if (!targets.classes.empty()) options.labels.column = targets.classes[0];
  if (!targets.values.empty()) options.labels.value_column = targets.values[0];
  if (!targets.positives.empty()) options.positive = targets.positives[0];
  return true;
}

int train_and_summarise(const TrainOptions& options, const TargetColumns& targets, const FeatureOptions& features,
                        const Monitor& monitor) {
  const std::optional<Summary> summary = train_several_targets(options, targets, features, monitor);
  if (summary) {
    fmt::print("{}summary: {}\n", summary->text(), (options.out / "summary.html").string());
  } else {
    fmt::print("{}\n", kLeftToOtherTasks);
  }
  return 0;
}

std::string recipe_help() {
  std::vector<std::string> names;
  for (const Recipe& recipe : recipes()) names.push_back(recipe.name);
  return fmt::format("{} [{}; with --annotations, {}]. From pixels: {} [the first]", fmt::join(names, ", "),
                     default_recipe(/*annotated=*/false), default_recipe(/*annotated=*/true),
                     fmt::join(kTileRecipeNames, ", "));
}

}  // namespace

int train_command(CommandLine& line, const Monitor& monitor) {
  TrainOptions options;
  FeatureOptions features;
  TileInputs inputs;
  TileRunOptions tiles;
  TargetColumns targets;
  bool no_calibration = false;
  std::vector<std::string> mapping;
  line.option("--features", &features.features, "A folder of feature files, to train a head on");
  add_tile_folder_options(line, inputs);
  line.option("--recipe", &options.recipe, recipe_help());
  add_label_options(line, options.labels, mapping);
  line.option("--label-column", &targets.classes, "The column of classes [label]. Repeat it for several targets");
  line.option("--positive", &targets.positives, "The positive one of two classes. Repeat it for several targets");
  line.option("--value-column", &targets.values, "A column of numbers to predict. It may be repeated too");
  add_survival_options(line, options.labels);
  add_training_options(line, options);
  line.option("--batch", &options.batch, "Bags in a step, or tiles for tile-baseline [the recipe's]");
  line.option("--only-fold", &options.only_folds, "Train these folds, from 1. The last task to end finishes the run");
  line.group("Slides");
  add_annotation_options(line, features.annotations);
  add_scale_options(line, features.scale);
  line.group("On features");
  add_feature_options(line, features);
  line.option("--no-calibration", &no_calibration, "Keep the networks' own probabilities");
  const RecipeOptions recipe_options(line);
  line.option("--annotated-share", &features.annotated_share,
              "The share of the annotated slides that give tile labels");
  line.group("From pixels");
  add_tile_run_options(line, inputs, tiles);
  line.option("--deep-head", &tiles.deep_head, "Give a ResNet's tile-baseline the other recipes' classifier");
  line.option("--bag-size", &tiles.bag_size, "Tiles in a bag [8]");
  line.parse("milgrad train --features features --labels labels.csv --annotations annotations --out run");
  finish_label_options(options.labels, mapping);
  options.compute = line.compute();
  options.decision.calibrate = !no_calibration;
  const bool has_several = !take_single_target(targets, options);
  features.recipe_options = recipe_options.given();
  if (!features.features.empty()) features.scale.slides = std::exchange(inputs.slides, {});
  if (int{features.features.empty()} + int{inputs.tiles.empty()} + int{inputs.slides.empty()} != 2)
    fail<UsageError>("give one of --features, --tiles and --slides");
  std::optional<MetricsFile> metrics;
  if (features.features.empty()) {
    line.refuse_group("On features", "is for --features");
    if (has_several || !options.labels.has_classes())
      fail<UsageError>("numbers, survival and several targets are for --features; `extract` makes those");
    if (!features.annotations.folder.empty() || !features.annotations.partly_annotated.empty())
      fail<UsageError>("--annotations is for --features; --roi keeps tiles within outlines");
    inputs.cutting.scale = features.scale;
    inputs.cutting.groups = features.annotations.groups;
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
    if (has_several) return train_and_summarise(options, targets, features, monitor);
    metrics = train_folds_on_features(options, features, monitor);
  }
  if (!metrics) {
    fmt::print("{}\n", kLeftToOtherTasks);
    return 0;
  }
  fmt::print("{}", metrics->summary());
  fmt::print("report: {}\n", (options.out / "report.html").string());
  fmt::print("model: {}\n", (options.out / "model.safetensors").string());
  return 0;
}

}  // namespace milgrad
