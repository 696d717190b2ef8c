#include <algorithm>
#include <cmath>

#include "milgrad/tools/report/plot.h"
#include "milgrad/tools/report/report.h"

namespace milgrad {
namespace {

// Precision is drawn in steps, whose area is the average precision that is reported.
std::vector<Vertex> curve_line(const ScoredSlides& slides, int positive, bool roc) {
  std::vector<Vertex> line;
  for (const CurvePoint& point : roc ? roc_curve(slides, positive) : precision_recall_curve(slides, positive)) {
    if (!roc && !line.empty()) line.push_back({line.back().x, point.y});
    line.push_back({point.x, point.y});
  }
  return line;
}

// Of two classes, a colour is a fold. Of more, it is a class against the rest, and its folds are the thin lines.
std::vector<Series> curves(const std::string& set, const ScoredSlides& whole, const Findings& findings,
                           const MetricsFile& metrics, bool roc) {
  const auto area = [&](const std::string& name, const std::string& prefix) {
    const double value = metrics.number(fmt::format("{}/{}/{}/value", prefix, set, roc ? "auc" : "auprc"));
    return std::isnan(value) ? name : fmt::format("{}, {} {:.3f}", name, roc ? "AUC" : "AUPRC", value);
  };
  const bool two = whole.classes == 2;
  const std::vector<FoldResults>& folds = findings.results.folds;
  std::vector<Series> series;
  for (int c = two ? 1 : 0; c < whole.classes; ++c) {
    const std::string name = two ? area(set == "test" ? "Model" : "All folds", "") : findings.cohort.classes[c];
    series.push_back({name, two ? -1 : c, true, curve_line(whole, c, roc)});
    for (int k = 0; k < std::ssize(folds); ++k) {
      const ScoredSlides fold = scored_slides(set == "test" ? folds[k].test : folds[k].validation, findings.cohort);
      series.push_back({two ? area(fmt::format("Fold {}", k + 1), fmt::format("/folds/{}", k)) : "", two ? k : c, false,
                        curve_line(fold, c, roc)});
    }
  }
  return series;
}

// Of two classes, it is of the positive one; of more, of each slide's most probable.
Series calibration(const ScoredSlides& slides) {
  struct Bin {
    double count = 0, probability = 0, hits = 0;
  };
  std::vector<Bin> bins(slides.labels.size() < 200 ? 5 : 10);
  for (size_t i = 0; i < slides.labels.size(); ++i) {
    const auto row = std::span(slides.probabilities).subspan(i * slides.classes, slides.classes);
    const int c = predicted_class(row, 0);
    Bin& bin = bins[static_cast<size_t>(std::clamp(row[c] * bins.size(), 0.0, bins.size() - 1.0))];
    bin = {bin.count + 1, bin.probability + row[c], bin.hits + (slides.labels[i] == c ? 1 : 0)};
  }
  Series series{.colour = 0, .bold = true};
  for (const Bin& bin : bins) {
    if (bin.count == 0) continue;
    series.line.push_back({bin.probability / bin.count, bin.hits / bin.count});
    series.name += fmt::format("{} {}", series.name.empty() ? "n =" : ",", bin.count);
  }
  series.dots = series.line;
  return series;
}

}  // namespace

NamedPlots plots_of_set(const std::string& set, const Findings& findings, const MetricsFile& metrics) {
  const std::vector<std::string>& classes = findings.cohort.classes;
  const ScoredSlides slides =
      scored_slides(set == "test" ? findings.results.test : findings.results.out_of_fold(), findings.cohort);
  if (slides.labels.empty()) return {};
  const bool two = classes.size() == 2;
  const double threshold = set == "test" ? findings.results.threshold : findings.results.fold_threshold;
  const Plot roc{"ROC, " + set, "1 − specificity", "Sensitivity", true, curves(set, slides, findings, metrics, true)};
  const Plot precision{"Precision and recall, " + set, "Recall", "Precision", false,
                       curves(set, slides, findings, metrics, false)};
  const Plot calibrated{"Calibration, " + set,
                        "Mean probability of " + (two ? classes[1] : "the predicted class"),
                        two ? "Share labelled " + classes[1] : "Share that is right",
                        true,
                        {calibration(slides)}};
  return {
      {set + "-roc", line_plot(roc)},
      {set + "-precision-recall", line_plot(precision)},
      {set + "-confusion", confusion_plot("Confusion matrix, " + set, classes, confusion_matrix(slides, threshold))},
      {set + "-calibration", line_plot(calibrated)}};
}

NamedPlots loss_plots(const Histories& histories) {
  NamedPlots plots;
  for (const bool training : {true, false}) {
    Plot plot{training ? "Training loss" : "Validation loss", "Epoch", "Loss"};
    for (const auto& [name, history] : histories) {
      Series series{name, static_cast<int>(plot.series.size())};
      for (const EpochRecord& record : history) {
        const double loss = training ? record.training_loss : record.validation_loss;
        if (std::isnan(loss)) continue;
        series.line.push_back({series.line.size() + 1.0, loss});
        if (record.best) series.dots = {series.line.back()};
      }
      if (!series.line.empty()) plot.series.push_back(std::move(series));
    }
    if (!plot.series.empty()) plots.emplace_back(training ? "training-loss" : "validation-loss", line_plot(plot));
  }
  return plots;
}

}  // namespace milgrad
