#include "milgrad/tools/report/report.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "milgrad/engine/profiler.h"
#include "milgrad/tools/report/figure_tables.h"
#include "milgrad/tools/report/plot.h"
#include "milgrad/tools/report/predictions.h"
#include "milgrad/tools/targets/figures.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

// As "30 slides of 28 patients: 15 normal, 15 tumor", or by patient "28 patients with 30 slides: 14 normal, 14 tumor".
std::string describe_set(const SlideResults& results, const Cohort& cohort, const TargetTools& target) {
  std::set<std::string> patients;
  std::vector<size_t> rows;
  size_t joined_slides = 0;
  for (const SlideResult& result : results) {
    patients.insert(cohort.slides[result.slide].patient);
    rows.push_back(result.slide);
    joined_slides += result.joined.slides.size();
  }
  const std::string labels = target.describe(cohort, rows);
  if (joined_slides > 0) return fmt::format("{} patients with {} slides: {}", rows.size(), joined_slides, labels);
  const std::string of_patients =
      count_unknown_patients(cohort) == 0 ? fmt::format(" of {} patients", patients.size()) : "";
  return fmt::format("{} slides{}: {}", rows.size(), of_patients, labels);
}

const char* caveat_on(ScoredSet set, const Findings& findings) {
  if (set == ScoredSet::kTest) return "Under each figure is its 95 % interval.";
  if (!findings.validation_chose_epoch)
    return "Each was scored by the fold that left it out, and had no part in that fold's training. Under each figure "
           "is its 95 % interval.";
  return "Each was scored by the fold that left it out. They also chose that fold's epoch, so the figures and their 95 "
         "% "
         "intervals are optimistic; --nested avoids that.";
}

Html set_section(const OutputFolder& folder, const Evaluation& evaluation, const MetricsFile& metrics, ScoredSet set) {
  const Findings& findings = evaluation.findings;
  const Cohort& cohort = evaluation.cohort;
  if (findings.slides.of(set).empty()) return {};
  const TargetTools& target = target_tools(evaluation.model.target);
  const bool by_patient = findings.leads_by_patient();
  const Results results = by_patient ? findings.patients() : findings.slides;
  const std::string pointer = metrics.leading(set_name(set));

  const std::vector<std::string> names = target.chart_names();
  const std::vector<Chart> charts = target.charts(set, results, cohort);
  Html plots;
  for (size_t i = 0; i < charts.size(); ++i) plots += saved_chart(folder, plot_file(set, names.at(i)), charts[i]);
  Html details = class_table(metrics, pointer, cohort.classes);
  details += fold_table(metrics, pointer, results.folds);
  if (by_patient) {
    details +=
        html(R"(<h3>By slide</h3><p class="note">{}.</p>{})", describe_set(findings.slides.of(set), cohort, target),
             figure_cards(metrics, fmt::format("/{}", set_name(set))));
  }
  return html(R"(<section><h2>{}{}</h2><p class="note">{}. {}</p>{}<div class="plots">{}</div>{}</section>)",
              set == ScoredSet::kTest ? "Test set" : "Validation", by_patient ? ", by patient" : "",
              describe_set(results.of(set), cohort, target), caveat_on(set, findings), figure_cards(metrics, pointer),
              plots, details);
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
  const std::vector<std::string>& notes = evaluation.cohort.notes;
  Html audit = remark_list(notes);
  if (evaluation.findings.slides.folds.empty()) {
    audit += html(R"(<p class="note">The search for shortcuts is in the report of the training run.</p>)");
  } else if (std::ranges::none_of(notes, [](const std::string& note) { return note.starts_with("warning"); })) {
    audit = html(R"(<ul class="remarks"><li class="clear">{}</li></ul>{})",
                 "No patient is in two sets, and the audit found no shortcut to the label.", audit);
  }
  return audit;
}

// Each links to its page, if it has one.
Html slide_names(const OutputFolder& folder, const SlideResult& result, const Cohort& cohort) {
  Html names;
  for (const size_t slide : result.joined.slides.empty() ? std::vector{result.slide} : result.joined.slides) {
    const std::string& id = cohort.slides[slide].input.id;
    if (!names.markup.empty()) names += Html("<br>");
    names += exists(folder.path() / slide_folder(id) / "index.html")
                 ? html(R"(<a href="{}/index.html">{}</a>)", url_part(slide_folder(id)), id)
                 : html("{}", id);
  }
  return names;
}

bool has_dice(const Results& results) {
  const auto any_in = [&](ScoredSet set) {
    return std::ranges::any_of(results.of(set), [](const SlideResult& result) { return result.dice.has_value(); });
  };
  return any_in(ScoredSet::kValidation) || any_in(ScoredSet::kTest);
}

// A row a case or, to show Dice, a row a slide.
Html patient_table(const OutputFolder& folder, const Evaluation& evaluation) {
  const Cohort& cohort = evaluation.cohort;
  const bool any_dice = has_dice(evaluation.findings.slides);
  const Results& results = any_dice ? evaluation.findings.slides : evaluation.findings.cases;
  const TargetTools& target = target_tools(evaluation.model.target);
  struct Row {
    Appraisal appraisal;
    const SlideResult* result;
    std::string set;
  };
  std::vector<Row> rows;
  for (const SlideResult& result : results.test) rows.push_back({target.appraise(result, cohort), &result, "test"});
  for (const FoldResults& fold : results.folds) {
    for (const SlideResult& result : fold.validation)
      rows.push_back({target.appraise(result, cohort), &result, "validation, fold " + fold.name});
  }
  std::ranges::stable_sort(rows, {},
                           [](const Row& row) { return std::pair(row.appraisal.right, row.appraisal.merit); });

  Html body;
  for (const Row& row : rows) {
    const LabelledSlide& slide = cohort.slides[row.result->slide];
    Html cells = html("<td>{}</td><td>{}</td><td>{}</td>", slide.patient_known ? slide.patient : "unknown",
                      slide_names(folder, *row.result, cohort), row.set);
    for (const std::string& text : row.appraisal.texts) cells += html("<td>{}</td>", text);
    for (const double number : row.appraisal.numbers) cells += number_cell(number);
    if (any_dice) cells += number_cell(row.result->dice.value_or(NAN));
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
  Html sections = set_section(folder, evaluation, metrics, ScoredSet::kTest);
  sections += set_section(folder, evaluation, metrics, ScoredSet::kValidation);
  sections += training_section(folder, evaluation.histories);

  const Settings about_model = model.to_metadata();
  Settings settings = read_settings(folder.path() / "settings.json");
  std::erase_if(settings, [&](const auto& entry) { return about_model.contains(entry.first); });
  settings["version"] = MILGRAD_VERSION;
  std::string summary = model.recipe.empty() ? "A bare checkpoint. " : fmt::format("Recipe {}. ", model.recipe);
  const TargetTools& target = target_tools(model.target);
  summary += target.explain(model);
  const bool is_run = !evaluation.findings.slides.folds.empty();
  if (!model.calibration.changes_nothing()) summary += " The probabilities are calibrated.";
  if (is_run && !model.calibration.changes_nothing())
    summary +=
        " That was fitted on all validation patients, which flatters their Brier score and calibration error a little.";
  if (is_run && model.classes.size() == 2)
    summary += " Validation patients are called by a threshold that was fitted on other patients.";
  const std::string title = is_run ? "Training report" : "Evaluation report";
  write_page(folder.file("report.html"), title,
             filled("report.html", {{"title", html("{}", title)},
                                    {"summary", html("{}", summary)},
                                    {"audit", audit_remarks(evaluation)},
                                    {"sections", sections},
                                    {"order", html("{}", target.appraisal_order())},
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
  const std::string metrics = metrics_json(evaluation.findings, evaluation.cohort, evaluation.model);
  write_report(folder, evaluation, MetricsFile(metrics, "metrics.json"));
  write_whole(folder.file("metrics.json"), metrics);  // Last, since it marks a run as finished.
}

}  // namespace milgrad
