#include "milgrad/tools/targets/classes.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/classes.h"
#include "milgrad/tools/metrics/metrics.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

constexpr int kPositive = 1;  // Of two classes.

ScoredSlides scored_slides(const SlideResults& results, const Cohort& cohort) {
  ScoredSlides scored{.classes = static_cast<int>(cohort.classes.size())};
  for (const SlideResult& result : results) {
    scored.probabilities.insert(scored.probabilities.end(), result.predictions.begin(), result.predictions.end());
    scored.labels.push_back(cohort.slides[result.slide].label);
    scored.patients.push_back(cohort.slides[result.slide].patient);
  }
  return scored;
}

struct Curve {
  FigureName area;
  std::vector<CurvePoint> (*points)(const ScoredSlides&, int positive);
  bool in_steps;  // So that the area under it is the average precision that is reported.

  std::vector<Vertex> line(const ScoredSlides& slides, int positive) const {
    std::vector<Vertex> vertices;
    for (const CurvePoint& point : points(slides, positive)) {
      if (in_steps && !vertices.empty()) vertices.push_back({vertices.back().x, point.y});
      vertices.push_back({point.x, point.y});
    }
    return vertices;
  }
};
constexpr Curve kRoc{.area = {"auc", "AUC"}, .points = roc_curve, .in_steps = false};
constexpr Curve kPrecisionRecall{.area = {"auprc", "AUPRC"}, .points = precision_recall_curve, .in_steps = true};

// Of two classes, a colour is a fold. Of more, it is a class against the rest, and its folds are the thin lines.
std::vector<Series> curves(const Curve& curve, ScoredSet set, const Results& results, const Cohort& cohort,
                           const MetricsFile& metrics) {
  const auto with_area = [&](const std::string& name, const std::string& prefix) {
    const double value = metrics.number(fmt::format("{}/{}/{}/value", prefix, set_name(set), curve.area.key));
    return std::isnan(value) ? name : fmt::format("{}, {} {:.3f}", name, curve.area.title, value);
  };
  const ScoredSlides whole = scored_slides(results.of(set), cohort);
  const bool two = whole.classes == 2;
  std::vector<Series> series;
  for (int c = two ? kPositive : 0; c < whole.classes; ++c) {
    Series bold{.name = cohort.classes[c], .colour = c, .bold = true, .line = curve.line(whole, c)};
    if (two) {
      bold.name = with_area(set == ScoredSet::kTest ? "Model" : "All folds", "");
      bold.colour = Series::kBlack;
    }
    series.push_back(bold);
    for (int k = 0; k < std::ssize(results.folds); ++k) {
      const FoldResults& fold = results.folds[k];
      Series thin{.colour = c,
                  .line = curve.line(scored_slides(set == ScoredSet::kTest ? fold.test : fold.validation, cohort), c)};
      if (two) {
        thin.name = with_area(fmt::format("Fold {}", k + 1), fmt::format("/folds/{}", k));
        thin.colour = k;
      }
      series.push_back(thin);
    }
  }
  return series;
}

// Of two classes, it is of the positive one; of more, of each slide's most probable.
Series calibration(const ScoredSlides& slides) {
  constexpr size_t kSlidesForTenBins = 200;
  struct Bin {
    double count = 0, probability = 0, hits = 0;
  };
  std::vector<Bin> bins(slides.labels.size() < kSlidesForTenBins ? 5 : 10);
  for (size_t i = 0; i < slides.labels.size(); ++i) {
    const auto row = std::span(slides.probabilities).subspan(i * slides.classes, slides.classes);
    const int c = predicted_class(row, /*threshold=*/0);
    Bin& bin = bins[static_cast<size_t>(std::clamp(row[c] * bins.size(), 0.0, bins.size() - 1.0))];
    bin.count += 1;
    bin.probability += row[c];
    if (slides.labels[i] == c) bin.hits += 1;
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

class ClassTools : public TargetTools {
 public:
  Cohort read_labels(const LabelOptions& options, const std::vector<InputFile>& inputs) const override {
    return read_cohort(options, inputs);
  }

  void settle_outputs(Cohort& cohort, const std::string& positive) const override {
    use_classes(cohort, positive_last(cohort.classes, positive));
  }

  void follow_model(Cohort& cohort, const ModelInfo& model) const override { use_classes(cohort, model.classes); }

  std::string label_text(const Cohort& cohort, size_t slide) const override {
    return cohort.classes[cohort.slides[slide].label];
  }

  std::string describe(const Cohort& cohort, const std::vector<size_t>& slides) const override {
    std::map<int, int> sizes;
    for (const size_t slide : slides) ++sizes[cohort.slides[slide].label];
    std::vector<std::string> parts;
    parts.reserve(sizes.size());
    for (const auto& [label, size] : sizes) parts.push_back(fmt::format("{} {}", size, cohort.classes[label]));
    return listed(parts);
  }

  double fit_threshold(const SlideResults& results, const Cohort& cohort) const override {
    return choose_threshold(scored_slides(results, cohort));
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

  nlohmann::ordered_json preamble(const Results& results, const Cohort& cohort) const override {
    nlohmann::ordered_json start = {{"classes", cohort.classes}};
    if (cohort.classes.size() > 2) return start;
    start["positive"] = cohort.classes[kPositive];
    start["threshold"] = results.threshold;
    if (!results.folds.empty()) start["fold_threshold"] = results.fold_threshold;
    return start;
  }

  nlohmann::ordered_json figures(const SlideResults& results, const Cohort& cohort, double threshold) const override {
    const ScoredSlides scored = scored_slides(results, cohort);
    nlohmann::ordered_json all;
    for (const auto& [name, estimate] : classification_metrics(scored, threshold))
      all[name] = {{"value", estimate.value}, {"low", estimate.low}, {"high", estimate.high}};
    all["confusion"] = confusion_matrix(scored, threshold);
    return all;
  }

  std::string leading_figure() const override { return "auc"; }

  std::vector<std::string> chart_names() const override {
    return {"roc", "precision-recall", "confusion", "calibration"};
  }

  std::vector<Chart> charts(ScoredSet set, const Results& results, const Cohort& cohort,
                            const MetricsFile& metrics) const override {
    const std::vector<std::string>& classes = cohort.classes;
    const ScoredSlides slides = scored_slides(results.of(set), cohort);
    const std::string name = set_name(set);
    const bool two = classes.size() == 2;
    return {Plot{.title = "ROC, " + name,
                 .x_label = "1 − specificity",
                 .y_label = "Sensitivity",
                 .diagonal = true,
                 .series = curves(kRoc, set, results, cohort, metrics)},
            Plot{.title = "Precision and recall, " + name,
                 .x_label = "Recall",
                 .y_label = "Precision",
                 .series = curves(kPrecisionRecall, set, results, cohort, metrics)},
            Confusion{"Confusion matrix, " + name, classes, confusion_matrix(slides, results.threshold_of(set))},
            Plot{.title = "Calibration, " + name,
                 .x_label = "Mean probability of " + (two ? classes[kPositive] : "the predicted class"),
                 .y_label = two ? "Share labelled " + classes[kPositive] : "Share that is right",
                 .diagonal = true,
                 .series = {calibration(slides)}}};
  }

  ColumnNames appraisal_columns(const Cohort& cohort) const override {
    ColumnNames names = {"Label", "Prediction", "Outcome", "p(label)"};
    if (cohort.classes.size() == 2) names.push_back(fmt::format("p({})", cohort.classes[kPositive]));
    return names;
  }

  Appraisal appraise(const SlideResult& result, const Cohort& cohort, double threshold) const override {
    const int label = cohort.slides[result.slide].label;
    const int predicted = predicted_class(result.predictions, threshold);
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
