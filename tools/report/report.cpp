#include "milgrad/tools/report/report.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "milgrad/engine/profiler.h"
#include "milgrad/tools/report/predictions.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

Html headline_figures(const std::string& set, const MetricsFile& metrics) {
  const std::pair<const char*, const char*> figures[] = {{"auc", "AUC"},
                                                         {"auprc", "AUPRC"},
                                                         {"sensitivity", "Sensitivity"},
                                                         {"specificity", "Specificity"},
                                                         {"f1", "F1"},
                                                         {"accuracy", "Accuracy"},
                                                         {"dice", "Dice"},
                                                         {"tile_specificity", "Tile specificity"},
                                                         {"froc", "FROC"}};
  Html cards;
  for (const auto& figure : figures) {
    const auto part = [&](const char* field) {
      return metrics.number(fmt::format("/{}/{}/{}", set, figure.first, field));
    };
    if (std::isnan(part("value"))) continue;
    std::string spread;
    if (!std::isnan(part("deviation"))) spread = fmt::format("± {:.3f}, ", part("deviation"));
    if (!std::isnan(part("slides"))) spread += fmt::format("n = {}", part("slides"));
    if (!std::isnan(part("low"))) spread = fmt::format("{:.3f} to {:.3f}", part("low"), part("high"));
    cards += html("<li><span>{}</span><b>{:.3f}</b><small>{}</small></li>\n", figure.second, part("value"), spread);
  }
  return cards;
}

Html saved_plots(const OutputFolder& folder, const NamedPlots& plots) {
  Html figures;
  for (const auto& [name, svg] : plots) {
    write_whole(folder.file("plots/" + name + ".svg"), svg.markup);
    figures += html(R"(<figure>{0}<figcaption>plots/{1}.svg</figcaption></figure>)", svg, name);
  }
  return html(R"(<div class="plots">{}</div>)", figures);
}

// As "30 slides of 28 patients: 15 normal, 15 tumor".
std::string describe_set(const SlideResults& results, const Cohort& cohort) {
  std::set<std::string> patients;
  std::map<int, int> sizes;
  for (const SlideResult& result : results) {
    patients.insert(cohort.slides[result.slide].patient);
    ++sizes[cohort.slides[result.slide].label];
  }
  std::string text = fmt::format("{} slides", results.size());
  text += count_unknown_patients(cohort) == 0 ? fmt::format(" of {} patients:", patients.size()) : ":";
  for (const auto& [label, size] : sizes) text += fmt::format(" {} {},", size, cohort.classes[label]);
  text.pop_back();
  return text;
}

Html audit_findings(const Findings& findings) {
  Html items;
  for (const std::string& note : findings.cohort.notes)
    items += html(R"(<li class="{}">{}</li>)", note.starts_with("warning") ? "warning" : "", note);
  if (findings.results.folds.empty()) {
    items += html("<li>The search for shortcuts is in the report of the training run.</li>");
  } else if (std::ranges::none_of(findings.cohort.notes,
                                  [](const auto& note) { return note.starts_with("warning"); })) {
    items += html(R"(<li class="clear">No patient is in two sets, and the audit found no shortcut to the label.</li>)");
  }
  return items;
}

Html patient_table(const OutputFolder& folder, const Findings& findings) {
  const Cohort& cohort = findings.cohort;
  const bool two = cohort.classes.size() == 2;
  struct Row {
    bool right;
    double on_label;
    const SlideResult* result;
    std::string set;
  };
  std::vector<Row> rows;
  const auto add = [&](const SlideResults& results, const std::string& set) {
    for (const SlideResult& result : results) {
      const int label = cohort.slides[result.slide].label;
      rows.push_back({result.prediction == label, result.probabilities[label], &result, set});
    }
  };
  add(findings.results.test, "test");
  for (int number = 1; const FoldResults& fold : findings.results.folds)
    add(fold.validation, fmt::format("validation, fold {}", number++));
  std::ranges::stable_sort(rows, {}, [](const Row& row) { return std::pair(row.right, row.on_label); });
  const bool any_dice = std::ranges::any_of(rows, [](const Row& row) { return row.result->dice.has_value(); });

  Html body;
  for (const Row& row : rows) {
    const LabelledSlide& slide = cohort.slides[row.result->slide];
    const std::string& id = slide.input.id;
    const Html name = exists(folder.path() / slide_folder(id) / "index.html")
                          ? html(R"(<a href="{}/index.html">{}</a>)", url_part(slide_folder(id)), id)
                          : html("{}", id);
    body +=
        html(R"(<tr class="{0}"><td>{1}</td><td>{2}</td><td>{3}</td><td>{4}</td><td>{5}</td><td>{0}</td>{6}{7}{8}</tr>)"
             "\n",
             row.right ? "right" : "wrong", slide.patient_known ? slide.patient : "unknown", name, row.set,
             cohort.classes[slide.label], cohort.classes[row.result->prediction], probability_cell(row.on_label),
             two ? probability_cell(row.result->probabilities[1]) : Html(),
             any_dice ? probability_cell(row.result->dice.value_or(NAN)) : Html());
  }
  std::vector<std::string> header = {"Patient", "Slide", "Set", "Label", "Prediction", "Outcome", "p(label)"};
  if (two) header.push_back(fmt::format("p({})", cohort.classes[1]));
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

void write_report(const OutputFolder& folder, const Findings& findings, const MetricsFile& metrics) {
  const profiler::Span stage("write report");
  const ModelInfo& model = findings.model;
  Html sections;
  const auto add_set = [&](const char* set, const char* title, const SlideResults& results, const char* caveat) {
    if (results.empty()) return;
    sections += html(R"(<section><h2>{}</h2><p class="note">{}. {}</p><ul class="figures">{}</ul>{}</section>)", title,
                     describe_set(results, findings.cohort), caveat, headline_figures(set, metrics),
                     saved_plots(folder, plots_of_set(set, findings, metrics)));
  };
  add_set("test", "Test set", findings.results.test, "Under each figure is its 95 % interval.");
  add_set("validation", "Validation", findings.results.out_of_fold(),
          "Each was scored by the fold that left it out. These slides chose the epoch and the threshold, so the "
          "figures and their 95 % intervals are optimistic.");
  if (!findings.histories.empty()) {
    sections += html(R"(<section><h2>Training</h2><p class="note">{}</p>{}</section>)",
                     "A dot marks the epoch that was kept. A second phase carries on the count.",
                     saved_plots(folder, loss_plots(findings.histories)));
  }

  const Settings about_model = model.to_metadata();
  Settings settings = read_settings(folder.path() / "settings.json");
  std::erase_if(settings, [&](const auto& entry) { return about_model.contains(entry.first); });
  settings["version"] = MILGRAD_VERSION;
  std::string summary = model.recipe.empty() ? "A CLAM checkpoint." : fmt::format("Recipe {}.", model.recipe);
  summary += model.classes.size() == 2
                 ? fmt::format(" A slide is called {} from a probability of {:.3f}.", model.classes[1], model.threshold)
                 : " Figures are means over the classes, each against the rest. Thin curves are folds.";
  if (!findings.results.folds.empty() && findings.results.fold_threshold != model.threshold)
    summary += fmt::format(" The folds' own networks, which score the validation slides, call it from {:.3f}.",
                           findings.results.fold_threshold);
  const std::string title = findings.results.folds.empty() ? "Evaluation report" : "Training report";
  write_page(folder.file("report.html"), title,
             filled("report.html", {{"title", html("{}", title)},
                                    {"summary", html("{}", summary)},
                                    {"audit", audit_findings(findings)},
                                    {"sections", sections},
                                    {"patients", patient_table(folder, findings)},
                                    {"command", html("{}", findings.command)},
                                    {"settings", settings_list(settings)},
                                    {"model", settings_list(about_model)}}));
}

}  // namespace

std::vector<std::string> findings_files() {
  std::vector<std::string> names = {"metrics.json", "report.html", "plots/training-loss.svg",
                                    "plots/validation-loss.svg"};
  for (const char* set : {"validation", "test"}) {
    for (const char* plot : {"roc", "precision-recall", "confusion", "calibration"})
      names.push_back(fmt::format("plots/{}-{}.svg", set, plot));
  }
  return names;
}

void write_findings(const OutputFolder& folder, const Findings& findings) {
  const std::string metrics = metrics_json(findings.results, findings.cohort);
  write_report(folder, findings, MetricsFile(metrics, "metrics.json"));
  write_whole(folder.file("metrics.json"), metrics);  // Last, since it marks a run as finished.
}

}  // namespace milgrad
