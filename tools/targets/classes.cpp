#include "milgrad/tools/targets/classes.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/classes.h"
#include "milgrad/tools/metrics/correlation.h"
#include "milgrad/tools/metrics/reliability.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

constexpr int kPositive = 1;            // Of two classes.
constexpr double kOwnThresholds = NAN;  // Each result has its own.

ScoredSlides scored_slides(const SlideResults& results, const Cohort& cohort) {
  ScoredSlides scored{.classes = static_cast<int>(cohort.classes.size())};
  for (const SlideResult& result : results) {
    scored.probabilities.insert(scored.probabilities.end(), result.predictions.begin(), result.predictions.end());
    scored.labels.push_back(cohort.slides[result.slide].label);
    scored.patients.push_back(cohort.slides[result.slide].patient);
    scored.thresholds.push_back(result.threshold);
  }
  return scored;
}

struct Curve {
  const char *name, *title, *x_label, *y_label, *area_name;
  std::vector<CurvePoint> (*points)(const ScoredSlides&, int positive);
  bool in_steps;  // So that the area under it is the average precision that is reported.

  Plot empty_plot(const std::string& subject) const {
    return {.title = fmt::format("{}, {}", title, subject),
            .x_label = x_label,
            .y_label = y_label,
            .diagonal = !in_steps,
            .shows = kUnitSquare};
  }

  // A name gets the area under the curve.
  Series series(std::string label, int colour, const ScoredSlides& slides, int positive) const {
    Series curve{.name = std::move(label), .colour = colour};
    std::vector<Vertex>& line = curve.line;
    double area = 0;
    for (const CurvePoint& point : points(slides, positive)) {
      if (in_steps && !line.empty()) line.push_back({line.back().x, point.y});
      if (!line.empty()) area += (point.x - line.back().x) * (point.y + line.back().y) / 2;
      line.push_back({point.x, point.y});
    }
    if (!curve.name.empty() && !line.empty()) curve.name += fmt::format(", {} {:.3f}", area_name, area);
    return curve;
  }
};
constexpr Curve kRoc{"roc", "ROC", "1 − specificity", "Sensitivity", "AUC", roc_curve, /*in_steps=*/false};
constexpr Curve kPrecisionRecall{"precision-recall",     "Precision and recall", "Recall", "Precision", "AUPRC",
                                 precision_recall_curve, /*in_steps=*/true};

// Of two classes, a colour is a fold. Of more, it is a class against the rest, and its folds are the thin lines.
Plot curve_plot(const Curve& curve, ScoredSet set, const Results& results, const Cohort& cohort) {
  const ScoredSlides whole = scored_slides(results.of(set), cohort);
  const bool two = whole.classes == 2;
  Plot plot = curve.empty_plot(set_name(set));
  for (int c = two ? kPositive : 0; c < whole.classes; ++c) {
    const char* whole_name = set == ScoredSet::kTest ? "Model" : "All folds";
    plot.series.push_back(two ? curve.series(whole_name, Series::kBlack, whole, c)
                              : curve.series(cohort.classes[c], c, whole, c));
    plot.series.back().bold = true;
    for (int k = 0; k < std::ssize(results.folds); ++k) {
      const FoldResults& fold = results.folds[k];
      const ScoredSlides part = scored_slides(set == ScoredSet::kTest ? fold.test : fold.validation, cohort);
      plot.series.push_back(two ? curve.series("Fold " + fold.name, k, part, c) : curve.series("", c, part, c));
    }
  }
  return plot;
}

Plot calibration_plot(ScoredSet set, const std::vector<Contender>& runs, const Cohort& cohort) {
  const bool two = cohort.classes.size() == 2;
  Plot plot{.title = fmt::format("Calibration, {}", set_name(set)),
            .x_label = "Mean probability of " + (two ? cohort.classes[kPositive] : "the predicted class"),
            .y_label = two ? "Share labelled " + cohort.classes[kPositive] : "Share that is right",
            .diagonal = true,
            .shows = kUnitSquare};
  for (const Contender& run : runs) {
    const std::vector<ReliabilityPoint> curve = reliability_curve(scored_slides(run.results, cohort));
    Series series{.name = run.name, .colour = static_cast<int>(plot.series.size())};
    for (const ReliabilityPoint& point : curve) {
      series.line.push_back({point.probability, point.share.value});
      series.bars.push_back({point.probability, point.share.low, point.share.high});
    }
    series.dots = series.line;
    plot.series.push_back(std::move(series));
    plot.remark = fmt::format("Groups of about {}, with 95 % intervals", run.results.size() / curve.size());
  }
  return plot;
}

class ClassTools : public TargetTools {
 public:
  std::string description() const override { return "classes (--label-column)"; }

  Cohort read_labels(const LabelOptions& options, const std::vector<InputFile>& inputs) const override {
    return read_cohort(options, inputs);
  }

  void settle_outputs(Cohort& cohort, const std::string& positive, int /*folds*/) const override {
    use_classes(cohort, positive_last(cohort.classes, positive));
  }

  void follow_model(Cohort& cohort, const ModelInfo& model) const override { use_classes(cohort, model.classes); }

  void name_outputs(const Cohort& cohort, ModelInfo& model) const override { model.classes = cohort.classes; }

  void add_labels(CsvWriter& table, const Cohort& cohort, size_t slide) const override {
    table.text(cohort.classes[cohort.slides[slide].label]);
  }

  LabelOptions own_labels(const ModelInfo& model) const override {
    LabelOptions options{.column = "label"};
    for (const std::string& name : model.classes) options.classes[name] = name;  // Even "NA" is then a class.
    return options;
  }

  std::string describe(const Cohort& cohort, const std::vector<size_t>& slides) const override {
    std::map<int, int> sizes;
    for (const size_t slide : slides) ++sizes[cohort.slides[slide].label];
    std::vector<std::string> parts;
    parts.reserve(sizes.size());
    for (const auto& [label, size] : sizes) parts.push_back(fmt::format("{} {}", size, cohort.classes[label]));
    return listed(parts);
  }

  Decision fit_decision(const SlideResults& results, const Cohort& cohort,
                        const DecisionOptions& options) const override {
    const ScoredSlides raw = scored_slides(results, cohort);
    const Calibration calibration = options.calibrate ? Calibration::fit(raw.probabilities, raw.labels) : Calibration();
    SlideResults calibrated = results;
    for (SlideResult& result : calibrated) result.predictions = calibration(result.predictions);
    return {calibration, choose_threshold(scored_slides(calibrated, cohort), options.goal)};
  }

  Verdict verdict(const std::vector<double>& predictions, const ModelInfo& model, double threshold) const override {
    const bool two = model.classes.size() == 2;
    const int predicted = predicted_class(predictions, threshold);
    const int shown = two ? kPositive : predicted;
    std::string details = fmt::format("p({}) = {:.3f}", model.classes[shown], predictions[shown]);
    if (two) details += fmt::format(", with a threshold of {:.3f}", threshold);
    return {.name = model.classes[predicted],
            .value = predictions[shown],
            .details = details,
            .is_negative = predicted != shown};
  }

  std::string value_name(const ModelInfo& model) const override {
    return fmt::format("p({})", model.classes.size() == 2 ? model.classes[kPositive] : "prediction");
  }

  bool ranks_slides(const ModelInfo& model) const override { return model.classes.size() == 2; }

  std::string explain(const ModelInfo& model) const override {
    if (model.classes.size() > 2)
      return "A slide takes its most probable class, and figures are means over the classes, each against the rest.";
    return fmt::format("A slide is called {} from a probability of {:.3f}.", model.classes[kPositive], model.threshold);
  }

  ColumnNames columns(const ModelInfo& model) const override {
    ColumnNames names = {"prediction"};
    for (const std::string& name : model.classes) names.push_back("p_" + name);
    return names;
  }

  void add_cells(CsvWriter& table, const std::vector<double>& predictions, const ModelInfo& model,
                 double threshold) const override {
    table.text(model.classes[predicted_class(predictions, threshold)]);
    for (const double probability : predictions) table.number(probability);
  }

  nlohmann::ordered_json preamble(const ModelInfo& model) const override {
    nlohmann::ordered_json start = {{"classes", model.classes}};
    if (model.classes.size() > 2) return start;
    start["positive"] = model.classes[kPositive];
    start["threshold"] = model.threshold;
    return start;
  }

  Measure measure(const SlideResults& results, const Cohort& cohort) const override {
    return probability_measure(scored_slides(results, cohort));
  }

  std::string leading_figure() const override { return "auc"; }

  nlohmann::ordered_json figures(const SlideResults& results, const Cohort& cohort) const override {
    const ScoredSlides scored = scored_slides(results, cohort);
    nlohmann::ordered_json all = estimates_json(classification_metrics(scored, kOwnThresholds));
    all["confusion"] = confusion_matrix(scored, kOwnThresholds);
    const bool has_one_threshold = std::ranges::min(scored.thresholds) == std::ranges::max(scored.thresholds);
    if (scored.classes == 2 && has_one_threshold) all["threshold"] = scored.thresholds[0];
    return all;
  }

  void add_details(nlohmann::ordered_json& figures, const SlideResults& results, const Cohort& cohort) const override {
    const ScoredSlides scored = scored_slides(results, cohort);
    for (int c = 0; c < scored.classes; ++c) {
      nlohmann::ordered_json row = {{"class", cohort.classes[c]}, {"count", std::ranges::count(scored.labels, c)}};
      row.update(estimates_json(class_metrics(scored, c, kOwnThresholds)));
      figures["by_class"].push_back(row);
    }
  }

  // Of more than two classes, the best one's, with Bonferroni's correction.
  double p_value(const SlideResults& results, const Cohort& cohort) const override {
    const int classes = static_cast<int>(cohort.classes.size());
    double least = NAN;
    for (int c = classes == 2 ? kPositive : 0; c < classes; ++c) {
      std::vector<double> probabilities, members;
      for (const SlideResult& result : results) {
        probabilities.push_back(result.predictions[c]);
        members.push_back(cohort.slides[result.slide].label == c ? 1 : 0);
      }
      least = std::fmin(least, association_p_value(mid_ranks(probabilities), members));
    }
    return classes == 2 ? least : std::min(least * classes, 1.0);
  }

  std::vector<std::string> chart_names() const override {
    return {kRoc.name, kPrecisionRecall.name, "confusion", "calibration"};
  }

  std::vector<Chart> charts(ScoredSet set, const Results& results, const Cohort& cohort) const override {
    const SlideResults scored = results.of(set);
    return {curve_plot(kRoc, set, results, cohort), curve_plot(kPrecisionRecall, set, results, cohort),
            Confusion{fmt::format("Confusion matrix, {}", set_name(set)), cohort.classes,
                      confusion_matrix(scored_slides(scored, cohort), kOwnThresholds)},
            calibration_plot(set, {{"", scored}}, cohort)};
  }

  // Of more than two classes, each has its own curves.
  std::vector<NamedChart> overlays(ScoredSet set, const std::vector<Contender>& runs,
                                   const Cohort& cohort) const override {
    const bool two = cohort.classes.size() == 2;
    std::vector<NamedChart> all;
    for (const Curve& curve : {kRoc, kPrecisionRecall}) {
      for (int c = two ? kPositive : 0; c < std::ssize(cohort.classes); ++c) {
        Plot plot = curve.empty_plot(two ? set_name(set) : cohort.classes[c]);
        for (int run = 0; run < std::ssize(runs); ++run)
          plot.series.push_back(curve.series(runs[run].name, run, scored_slides(runs[run].results, cohort), c));
        all.push_back({two ? curve.name : fmt::format("{}-{}", curve.name, c + 1), plot});
      }
    }
    all.push_back({"calibration", calibration_plot(set, runs, cohort)});
    return all;
  }

  ColumnNames appraisal_columns(const Cohort& cohort) const override {
    ColumnNames names = {"Label", "Prediction", "Outcome", "p(label)"};
    if (cohort.classes.size() == 2) names.push_back(fmt::format("p({})", cohort.classes[kPositive]));
    return names;
  }

  std::string appraisal_order() const override {
    return "The worst mistakes come first: those that gave their label the least probability.";
  }

  Appraisal appraise(const SlideResult& result, const Cohort& cohort) const override {
    const int label = cohort.slides[result.slide].label;
    const int predicted = predicted_class(result.predictions, result.threshold);
    const bool right = predicted == label;
    Appraisal row{.right = right,
                  .merit = result.predictions[label],
                  .texts = {cohort.classes[label], cohort.classes[predicted], right ? "right" : "wrong"},
                  .numbers = {result.predictions[label]}};
    if (cohort.classes.size() == 2) row.numbers.push_back(result.predictions[kPositive]);
    return row;
  }
};

}  // namespace

const TargetTools& class_tools() {
  static const ClassTools tools;
  return tools;
}

}  // namespace milgrad
