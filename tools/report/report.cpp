#include "milgrad/tools/report/report.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "milgrad/engine/profiler.h"
#include "milgrad/tools/report/plot.h"
#include "milgrad/tools/report/predictions.h"
#include "milgrad/tools/targets/figures.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

std::string plot_file(const std::string& name) { return "plots/" + name + ".svg"; }
std::string plot_file(ScoredSet set, const std::string& chart) { return plot_file(set_name(set) + ("-" + chart)); }

Html headline_figures(const std::string& set, const MetricsFile& metrics) {
  Html cards;
  for (const FigureName& figure : kFigureNames) {
    const auto part = [&](const char* field) {
      return metrics.number(fmt::format("/{}/{}/{}", set, figure.key, field));
    };
    if (std::isnan(part("value"))) continue;
    std::string spread;
    if (!std::isnan(part("deviation"))) spread = fmt::format("± {:.3f}, ", part("deviation"));
    if (!std::isnan(part("slides"))) spread += fmt::format("n = {}", part("slides"));
    if (!std::isnan(part("low"))) spread = fmt::format("{:.3f} to {:.3f}", part("low"), part("high"));
    cards += html("<li><span>{}</span><b>{:.3f}</b><small>{}</small></li>\n", figure.title, part("value"), spread);
  }
  return cards;
}

// Writes the chart to its file, and returns it for the page.
Html saved_chart(const OutputFolder& folder, const std::string& file, const Chart& chart) {
  const Html svg = std::visit([](const auto& data) { return draw_chart(data); }, chart);
  write_whole(folder.file(file), svg.markup);
  return html("<figure>{}<figcaption>{}</figcaption></figure>", svg, file);
}

// As "30 slides of 28 patients: 15 normal, 15 tumor".
std::string describe_set(const SlideResults& results, const Cohort& cohort, const TargetTools& target) {
  std::set<std::string> patients;
  std::vector<size_t> slides;
  for (const SlideResult& result : results) {
    patients.insert(cohort.slides[result.slide].patient);
    slides.push_back(result.slide);
  }
  const std::string of_patients =
      count_unknown_patients(cohort) == 0 ? fmt::format(" of {} patients", patients.size()) : "";
  return fmt::format("{} slides{}: {}", slides.size(), of_patients, target.describe(cohort, slides));
}

Html set_section(const OutputFolder& folder, const Evaluation& evaluation, const MetricsFile& metrics, ScoredSet set) {
  const SlideResults results = evaluation.results.of(set);
  if (results.empty()) return {};
  const TargetTools& target = target_tools(evaluation.model.target);
  const std::vector<std::string> names = target.chart_names();
  const std::vector<Chart> charts = target.charts(set, evaluation.results, evaluation.cohort, metrics);
  Html plots;
  for (size_t i = 0; i < charts.size(); ++i) plots += saved_chart(folder, plot_file(set, names.at(i)), charts[i]);
  const bool is_test = set == ScoredSet::kTest;
  const char* caveat = is_test ? "Under each figure is its 95 % interval."
                               : "Each was scored by the fold that left it out. These slides chose the epoch and the "
                                 "threshold, so the figures and their 95 % intervals are optimistic.";
  return html(R"(<section><h2>{}</h2><p class="note">{}. {}</p><ul class="figures">{}</ul>)"
              R"(<div class="plots">{}</div></section>)",
              is_test ? "Test set" : "Validation", describe_set(results, evaluation.cohort, target), caveat,
              headline_figures(set_name(set), metrics), plots);
}

Plot loss_plot(const std::string& title, const Histories& histories, double EpochRecord::*loss) {
  Plot plot{.title = title, .x_label = "Epoch", .y_label = "Loss"};
  for (const auto& [name, history] : histories) {
    Series series{.name = name, .colour = static_cast<int>(plot.series.size())};
    for (const EpochRecord& record : history) {
      if (std::isnan(record.*loss)) continue;
      series.line.push_back({series.line.size() + 1.0, record.*loss});
      if (record.best) series.dots = {series.line.back()};
    }
    if (!series.line.empty()) plot.series.push_back(std::move(series));
  }
  return plot;
}

Html training_section(const OutputFolder& folder, const Histories& histories) {
  if (histories.empty()) return {};
  Html plots = saved_chart(folder, plot_file("training-loss"),
                           loss_plot("Training loss", histories, &EpochRecord::training_loss));
  plots += saved_chart(folder, plot_file("validation-loss"),
                       loss_plot("Validation loss", histories, &EpochRecord::validation_loss));
  return html(R"(<section><h2>Training</h2><p class="note">{}</p><div class="plots">{}</div></section>)",
              "A dot marks the epoch that was kept. A second phase carries on the count.", plots);
}

Html audit_remarks(const Evaluation& evaluation) {
  Html items;
  for (const std::string& note : evaluation.cohort.notes)
    items += html(R"(<li class="{}">{}</li>)", note.starts_with("warning") ? "warning" : "", note);
  if (evaluation.results.folds.empty()) {
    items += html("<li>The search for shortcuts is in the report of the training run.</li>");
  } else if (std::ranges::none_of(evaluation.cohort.notes,
                                  [](const auto& note) { return note.starts_with("warning"); })) {
    items += html(R"(<li class="clear">No patient is in two sets, and the audit found no shortcut to the label.</li>)");
  }
  return items;
}

Html patient_table(const OutputFolder& folder, const Evaluation& evaluation) {
  const Cohort& cohort = evaluation.cohort;
  const Results& results = evaluation.results;
  const TargetTools& target = target_tools(evaluation.model.target);
  struct Row {
    Appraisal appraisal;
    const SlideResult* result;
    std::string set;
  };
  std::vector<Row> rows;
  for (const SlideResult& result : results.test)
    rows.push_back({target.appraise(result, cohort, results.threshold), &result, "test"});
  for (size_t fold = 0; fold < results.folds.size(); ++fold) {
    for (const SlideResult& result : results.folds[fold].validation)
      rows.push_back({target.appraise(result, cohort, results.fold_threshold), &result,
                      fmt::format("validation, fold {}", fold + 1)});
  }
  std::ranges::stable_sort(rows, {},
                           [](const Row& row) { return std::pair(row.appraisal.right, row.appraisal.merit); });
  const bool any_dice = std::ranges::any_of(rows, [](const Row& row) { return row.result->dice.has_value(); });

  Html body;
  for (const Row& row : rows) {
    const LabelledSlide& slide = cohort.slides[row.result->slide];
    const std::string& id = slide.input.id;
    const Html name = exists(folder.path() / slide_folder(id) / "index.html")
                          ? html(R"(<a href="{}/index.html">{}</a>)", url_part(slide_folder(id)), id)
                          : html("{}", id);
    Html cells =
        html("<td>{}</td><td>{}</td><td>{}</td>", slide.patient_known ? slide.patient : "unknown", name, row.set);
    for (const std::string& text : row.appraisal.texts) cells += html("<td>{}</td>", text);
    for (const double number : row.appraisal.numbers) cells += probability_cell(number);
    if (any_dice) cells += probability_cell(row.result->dice.value_or(NAN));
    body += html("<tr class=\"{}\">{}</tr>\n", row.appraisal.right ? "right" : "wrong", cells);
  }
  ColumnNames header = {"Patient", "Slide", "Set"};
  std::ranges::copy(target.appraisal_columns(cohort), std::back_inserter(header));
  if (any_dice) header.emplace_back("Dice");
  return sortable_table(header, body);
}

Html settings_list(const Settings& settings) {
  Html items;
  for (const auto& [name, value] : settings) {
    if (!value.empty()) items += html("<div><dt>{}</dt><dd>{}</dd></div>\n", name, value);
  }
  return items;
}

void write_report(const OutputFolder& folder, const Evaluation& evaluation, const MetricsFile& metrics) {
  const profiler::Span stage("write report");
  const ModelInfo& model = evaluation.model;
  const Results& results = evaluation.results;
  Html sections = set_section(folder, evaluation, metrics, ScoredSet::kTest);
  sections += set_section(folder, evaluation, metrics, ScoredSet::kValidation);
  sections += training_section(folder, evaluation.histories);

  const Settings about_model = model.to_metadata();
  Settings settings = read_settings(folder.path() / "settings.json");
  std::erase_if(settings, [&](const auto& entry) { return about_model.contains(entry.first); });
  settings["version"] = MILGRAD_VERSION;
  std::string summary = model.recipe.empty() ? "A bare checkpoint. " : fmt::format("Recipe {}. ", model.recipe);
  summary += target_tools(model.target).explain(model);
  if (!results.folds.empty() && results.fold_threshold != model.threshold)
    summary += fmt::format(" The folds' own networks, which score the validation slides, call it from {:.3f}.",
                           results.fold_threshold);
  const std::string title = results.folds.empty() ? "Evaluation report" : "Training report";
  write_page(folder.file("report.html"), title,
             filled("report.html", {{"title", html("{}", title)},
                                    {"summary", html("{}", summary)},
                                    {"audit", audit_remarks(evaluation)},
                                    {"sections", sections},
                                    {"patients", patient_table(folder, evaluation)},
                                    {"command", html("{}", evaluation.command)},
                                    {"settings", settings_list(settings)},
                                    {"model", settings_list(about_model)}}));
}

}  // namespace

std::vector<std::string> evaluation_files(const TargetTools& target) {
  std::vector<std::string> names = {"metrics.json", "report.html", plot_file("training-loss"),
                                    plot_file("validation-loss")};
  for (const ScoredSet set : {ScoredSet::kValidation, ScoredSet::kTest}) {
    for (const std::string& chart : target.chart_names()) names.push_back(plot_file(set, chart));
  }
  return names;
}

void write_evaluation(const OutputFolder& folder, const Evaluation& evaluation) {
  const std::string metrics =
      metrics_json(evaluation.results, evaluation.cohort, target_tools(evaluation.model.target));
  write_report(folder, evaluation, MetricsFile(metrics, "metrics.json"));
  write_whole(folder.file("metrics.json"), metrics);  // Last, since it marks a run as finished.
}

}  // namespace milgrad
