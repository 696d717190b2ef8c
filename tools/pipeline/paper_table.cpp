#include "milgrad/tools/pipeline/paper_table.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/models/paper_rows.h"
#include "milgrad/models/registry.h"
#include "milgrad/tools/cohort/classes.h"
#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/metrics/metrics.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

std::vector<double> read_figure(const MetricsFile& run, Reading reading, const std::string& pointer) {
  if (reading == Reading::kDeployed) return {run.number(pointer)};
  std::vector<double> folds;
  while (run.number(fmt::format("/folds/{}/fold", folds.size())) > 0)
    folds.push_back(run.number(fmt::format("/folds/{}{}", folds.size(), pointer)));
  if (reading == Reading::kBestFold) return {folds.at(static_cast<size_t>(run.number("/best_fold")) - 1)};
  return reading == Reading::kEachFold ? folds : std::vector{mean_and_deviation(folds).first};
}

std::string paper_cell(const PaperRow& row, Reading reading, const std::string& figure) {
  std::vector<double> values;
  for (const MetricsFile& run : row.runs)
    std::ranges::copy(read_figure(run, reading, "/test/" + figure + "/value"), std::back_inserter(values));
  const auto [mean, deviation] = mean_and_deviation(values);
  if (std::isnan(mean)) return "–";
  return values.size() == 1 ? fmt::format("{:.3f}", mean) : fmt::format("{:.3f} ± {:.3f}", mean, deviation);
}

}  // namespace

std::string format_figures(const std::string& title, const std::vector<PaperRow>& rows,
                           const std::vector<std::string>& figures, Reading reading) {
  std::string text = fmt::format("| {} |", title);
  for (const std::string& figure : figures) text += fmt::format(" {} |", figure);
  text += "\n|";
  for (size_t i = 0; i <= figures.size(); ++i) text += " --- |";
  for (const PaperRow& row : rows) {
    text += fmt::format("\n| {} |", row.name);
    for (const std::string& figure : figures) text += fmt::format(" {} |", paper_cell(row, reading, figure));
  }
  return text + "\n";
}

std::string format_paper_table(const std::vector<PaperRow>& rows, const std::vector<std::string>& figures) {
  return format_figures("fold best on validation", rows, figures, Reading::kBestFold) + "\n" +
         format_figures("mean over folds", rows, figures, Reading::kFoldMean) + "\n" +
         format_figures("deployed model", rows, figures, Reading::kDeployed);
}

std::string mixed_supervision_table(const TrainOptions& options, const FeatureOptions& features, int seeds, bool more,
                                    const Monitor& monitor) {
  if (seeds < 1) fail<UsageError>("--seeds must be 1 or more");
  const Cohort cohort = read_cohort(options.labels, list_inputs({features.features}, InputKind::kFeatures));
  require(std::ranges::count(cohort.slides, Subset::kTest, &LabelledSlide::subset) > 0,
          "{}: the table is of a test set, and no slide's split is 'test'", options.labels.table.string());
  const OutputFolder folder(options.out, "table");
  folder.reserve({"table.md"});
  std::vector<PaperRow> rows;
  for (const MixedSupervisionRow& method : kMixedSupervisionRows) {
    if (!method.in_paper && !more) continue;
    FeatureOptions variant = features;
    variant.any_tile_head = true;
    variant.annotated_share = method.annotated_share;
    if (method.flag != nullptr) variant.recipe_options[method.flag] = 1;
    if (!recipe_named(method.recipe).reads_annotations) variant.coverage = 0;
    PaperRow& row = rows.emplace_back(PaperRow{method.title});
    for (int repeat = 0; repeat < seeds; ++repeat) {
      TrainOptions run = options;
      run.seed += repeat;
      run.recipe = method.recipe;
      run.out = options.out / fmt::format("{}-seed{}", method.folder, run.seed);
      monitor.note(fmt::format("{}, seed {}", method.title, run.seed));
      row.runs.push_back(train_on_features(run, variant, monitor));
    }
  }
  std::string table = format_paper_table(rows, {"auc", "f1", "dice", "tile_specificity", "froc"});
  write_whole(folder.file("table.md"), table);
  return table;
}

}  // namespace milgrad
