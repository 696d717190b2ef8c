#include "milgrad/tools/pipeline/tile_table.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/pipeline/evaluate.h"
#include "milgrad/tools/pipeline/paper_table.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

MetricsFile score_external(const TrainOptions& run, const TileTableOptions& table, const Monitor& monitor) {
  const std::filesystem::path folder = run.out / "external";
  const int failed = predict_to_folder({.inputs = {table.external},
                                        .model = run.out,
                                        .out = folder,
                                        .predictor = {.cutting = table.external_cutting, .compute = run.compute},
                                        .no_maps = true,
                                        .overwrite = true},
                                       monitor);
  require(failed == 0, "{}: {} external slides could not be scored", (folder / "status.csv").string(), failed);
  return evaluate_folder({folder, {.table = table.external_labels, .classes = run.labels.classes}}, monitor);
}

}  // namespace

std::string end_to_end_table(const TrainOptions& options, const TileRunOptions& tiles, const TileTableOptions& table,
                             const TileDataset& data, const Monitor& monitor) {
  if (table.external.empty() != table.external_labels.empty())
    fail<UsageError>("--external and --external-labels go together");
  for (const std::filesystem::path& path : {table.external, table.external_labels}) {
    if (!path.empty() && !exists(path)) fail<UsageError>("{}: no such file or folder", path.string());
  }
  require(std::ranges::count(data.cohort.slides, Subset::kTest, &LabelledSlide::subset) > 0,
          "the tables are of a test set, and no folder or split is named 'test'");
  TileRunOptions deep = tiles, plain = tiles;
  deep.deep_head = true;
  plain.backbone = "resnet18";
  if (tiles.backbone != "resnet18" || !table.resnet18_weights.empty()) plain.weights = table.resnet18_weights;
  const std::string& trunk = tiles.backbone;
  struct Method {
    std::string name;
    const char *folder, *recipe;
    const TileRunOptions& tiles;
  };
  const Method methods[] = {{trunk + " baseline, deep head", "baseline", "tile-baseline", deep},
                            {"resnet18 baseline", "resnet18-baseline", "tile-baseline", plain},
                            {trunk + " + attention", "attention", "attention", tiles},
                            {trunk + " + attention + contrastive", "contrastive", "attention-contrastive", tiles}};
  const OutputFolder folder(options.out, "table");
  folder.reserve({"table.md"});
  std::vector<PaperRow> internal, external;
  for (const Method& method : methods) {
    TrainOptions run = options;
    run.recipe = method.recipe;
    run.out = options.out / method.folder;
    monitor.note(method.name);
    internal.push_back({method.name, {train_on_tiles(run, method.tiles, data, monitor).value()}});
    if (!table.external.empty()) external.push_back({method.name, {score_external(run, table, monitor)}});
  }
  const std::vector<std::string> figures{"auc", "auprc"};
  std::string text = format_figures("Table I: the folds, on the test set", internal, figures, Reading::kEachFold) +
                     "\n" +
                     format_figures("Table II: retrained, on the test set", internal, figures, Reading::kDeployed);
  if (!external.empty())
    text += "\n" + format_figures("Table II: retrained, on the external set", external, figures, Reading::kDeployed);
  write_whole(folder.file("table.md"), text);
  return text;
}

}  // namespace milgrad
