#include "milgrad/tools/pipeline/several_targets.h"

#include <algorithm>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/metrics/correlation.h"
#include "milgrad/tools/pipeline/feature_cohort.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

struct TargetRun {
  std::string name;
  TrainOptions options;
};

std::string target_folder(std::string column) {
  const auto is_unsafe = [](unsigned char c) { return c < 128 && std::isalnum(c) == 0 && c != '-' && c != '+'; };
  std::ranges::replace_if(column, is_unsafe, '_');
  return column;
}

std::vector<TargetRun> runs_for(const TrainOptions& options, const TargetColumns& columns) {
  TrainOptions shared = options;
  shared.labels.time_column.clear();
  shared.labels.event_column.clear();
  shared.labels.event_values.clear();
  std::vector<TargetRun> runs;
  for (const std::string& column : columns.classes) {
    runs.push_back({column, shared});
    runs.back().options.labels.column = column;
  }
  if (!columns.classes.empty()) {  // What is for classes has then found its use.
    shared.labels.classes.clear();
    shared.decision.goal = {};
  }
  for (const std::string& column : columns.values) {
    runs.push_back({column, shared});
    runs.back().options.labels.value_column = column;
  }
  if (!options.labels.has_classes() || !options.labels.event_values.empty()) {
    shared.labels.time_column = options.labels.time_column;
    shared.labels.event_column = options.labels.event_column;
    shared.labels.event_values = options.labels.event_values;
    runs.push_back({"survival", shared});
  }
  std::set<std::string> taken;
  for (TargetRun& run : runs) {
    const std::string folder = target_folder(run.name);
    if (folder.empty() || !taken.insert(folded(folder)).second)
      fail<UsageError>("the target '{}' has no name, or would share its folder with another", run.name);
    run.options.out = options.out / folder;
  }
  return runs;
}

// The one of `positives` that is among two classes, if any.
std::string positive_among(const std::vector<std::string>& classes, const std::vector<std::string>& positives) {
  const auto is_named = [&](const std::string& positive) {
    return std::ranges::count(classes, folded(positive), folded) > 0;
  };
  const auto found = std::ranges::find_if(positives, is_named);
  return classes.size() != 2 || found == positives.end() ? "" : *found;
}

// Reads and splits every target's cohort, so that a fault in the last is found before the first is trained.
void check_targets(std::vector<TargetRun>& runs, const TargetColumns& columns, const FeatureOptions& features,
                   FeatureCache& cache) {
  std::set<std::string> unused(columns.positives.begin(), columns.positives.end());
  for (TargetRun& run : runs) {
    try {
      check_recipe_options(run.options, features);
      Cohort cohort = read_feature_cohort(features.features, run.options.labels, cache).cohort;
      run.options.positive = positive_among(cohort.classes, columns.positives);
      unused.erase(run.options.positive);
      plan_folds(cohort, {}, run.options, Monitor());
    } catch (const UsageError& error) {
      fail<UsageError>("{}: {}", run.name, error.what());
    } catch (const Error& error) {
      fail("{}: {}", run.name, error.what());
    }
  }
  if (!unused.empty()) fail<UsageError>("--positive {} is not one of any target's two classes", *unused.begin());
}

void add_summary_rows(Summary& summary, const std::string& set, const std::vector<TargetRun>& runs,
                      const std::vector<MetricsFile>& metrics) {
  const size_t first_row = summary.rows.size();
  std::vector<double> p_values;
  for (size_t i = 0; i < runs.size(); ++i) {
    const double slides = metrics[i].number("/" + set + "/slides");
    if (std::isnan(slides)) continue;
    const bool by_patient =
        metrics[i].leading(set) != "/" + set || metrics[i].number("/patients/" + set + "/patients") == slides;
    const std::string pointer = by_patient ? "/patients/" + set : "/" + set;
    const std::string figure = target_tools(target_of(runs[i].options.labels)).leading_figure();
    p_values.push_back(metrics[i].number(fmt::format("{}/{}/p_value", pointer, figure)));
    summary.rows.push_back({.target = runs[i].name,
                            .folder = runs[i].options.out.filename(),
                            .set = set,
                            .by_patient = by_patient,
                            .count = by_patient ? metrics[i].number(pointer + "/patients") : slides,
                            .figure = figure,
                            .estimate = metrics[i].estimate(fmt::format("{}/{}", pointer, figure)),
                            .p_value = p_values.back()});
  }
  const std::vector<double> rates = q_values(p_values);
  for (size_t i = 0; i < rates.size(); ++i) summary.rows[first_row + i].q_value = rates[i];
}

}  // namespace

std::optional<Summary> train_several_targets(const TrainOptions& options, const TargetColumns& columns,
                                             const FeatureOptions& features, const Monitor& monitor) {
  std::vector<TargetRun> runs = runs_for(options, columns);
  FeatureCache cache;
  check_targets(runs, columns, features, cache);
  if (exists(options.out / "settings.json"))
    fail<UsageError>("{}: holds a single run, or other results; choose another --out for several targets",
                     options.out.string());
  const OutputFolder folder(options.out, "summary", {}, options.only_folds);
  folder.protect_input(options.labels.table);
  folder.reserve(kSummaryFiles);

  bool is_finished = false;
  for (const TargetRun& run : runs) {
    monitor.note(fmt::format("target: {}", run.name));
    is_finished = train_folds_on_features(run.options, features, monitor, &cache).has_value();
  }
  // Every task takes the targets in order, so all are finished once the last is.
  if (!is_finished) return std::nullopt;
  std::vector<MetricsFile> metrics;
  metrics.reserve(runs.size());
  for (const TargetRun& run : runs) metrics.emplace_back(run.options.out / "metrics.json");

  Summary summary;
  for (const char* set : {"test", "validation"}) add_summary_rows(summary, set, runs, metrics);
  if (metrics[0].validation_chose_epoch())
    summary.notes.emplace_back(
        "warning: the validation patients chose the epochs, so their figures, p and q are optimistic; --nested avoids "
        "that");
  for (size_t i = 0; i < runs.size(); ++i) {
    for (const std::string& warning : metrics[i].warnings())
      summary.notes.push_back(fmt::format("{} ({})", warning, runs[i].name));
  }
  write_summary(folder, summary, monitor.command);
  return summary;
}

}  // namespace milgrad
