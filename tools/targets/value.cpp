#include "milgrad/tools/targets/value.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/numbers.h"
#include "milgrad/tools/metrics/correlation.h"

namespace milgrad {
namespace {

std::vector<double> true_values(const SlideResults& results, const Cohort& cohort) {
  std::vector<double> values;
  for (const SlideResult& result : results) values.push_back(cohort.slides[result.slide].value);
  return values;
}

// One for each case outside the test set.
std::vector<double> training_values(const Cohort& cohort) {
  std::vector<double> values;
  for (const Case& joined : group_cases(cohort)) {
    const LabelledSlide& slide = cohort.slides[joined.slides[0]];
    if (slide.subset != Subset::kTest) values.push_back(slide.value);
  }
  return values;
}

Plot scatter_plot(ScoredSet set, const std::vector<Contender>& runs, const Cohort& cohort) {
  Plot plot{.title = fmt::format("Prediction against label, {}", set_name(set)),
            .x_label = cohort.value_name,
            .y_label = "Predicted " + cohort.value_name,
            .diagonal = true,
            .shows = {}};
  for (const Contender& run : runs) {
    const std::vector<double> truth = true_values(run.results, cohort);
    const std::vector<double> predicted = single_predictions(run.results);
    const double pearson = regression_measure(predicted, truth).values(std::vector(truth.size(), 1))[0];
    Series series{.name = fmt::format("{}, r = {:.3f}", run.name, pearson),
                  .colour = static_cast<int>(plot.series.size())};
    for (size_t i = 0; i < truth.size(); ++i) series.cloud.push_back({truth[i], predicted[i]});
    plot.series.push_back(std::move(series));
  }
  return plot;
}

class ValueTools : public TargetTools {
 public:
  std::string description() const override { return "a number (--value-column)"; }

  Cohort read_labels(const LabelOptions& options, const std::vector<InputFile>& inputs) const override {
    return read_value_cohort(options, inputs);
  }

  void settle_outputs(Cohort& cohort, const std::string& /*positive*/, int folds) const override {
    const std::vector<double> values = training_values(cohort);
    require(std::set(values.begin(), values.end()).size() > 1,
            "{} doesn't vary outside the test set, so there is nothing to learn", cohort.value_name);
    require(std::ssize(values) >= folds,
            "too few patients outside the test set have {}: {}, and --folds {} needs as many", cohort.value_name,
            values.size(), folds);
    const double middle = median(values);
    stratify(cohort, folds, {"a low " + cohort.value_name, "a high " + cohort.value_name},
             [&](const LabelledSlide& slide) { return slide.value > middle; });
  }

  void name_outputs(const Cohort& cohort, ModelInfo& model) const override {
    model.classes = {cohort.value_name};
    model.spread = mean_and_deviation(training_values(cohort)).second;
  }

  void add_labels(CsvWriter& table, const Cohort& cohort, size_t slide) const override {
    table.number(cohort.slides[slide].value);
  }

  LabelOptions own_labels(const ModelInfo& /*model*/) const override { return {.value_column = "label"}; }

  std::string describe(const Cohort& cohort, const std::vector<size_t>& slides) const override {
    std::vector<double> values(slides.size());
    std::ranges::transform(slides, values.begin(), [&](size_t slide) { return cohort.slides[slide].value; });
    return fmt::format("{} from {:.4g} to {:.4g}, with a median of {:.4g}", cohort.value_name, std::ranges::min(values),
                       std::ranges::max(values), median(values));
  }

  Verdict verdict(const std::vector<double>& predictions, const ModelInfo& model, double /*threshold*/) const override {
    return {.name = fmt::format("{} {:.4g}", model.classes[0], predictions[0]),
            .value = predictions[0],
            .details = fmt::format("the training patients had a standard deviation of {:.3g}", model.spread),
            .is_negative = false};
  }

  std::string value_name(const ModelInfo& model) const override { return model.classes[0]; }

  std::string explain(const ModelInfo& model) const override {
    return fmt::format("The model predicts {}, in the unit of its training table.", model.classes[0]);
  }

  ColumnNames columns(const ModelInfo& /*model*/) const override { return {"value"}; }

  void add_cells(CsvWriter& table, const std::vector<double>& predictions, const ModelInfo& /*model*/,
                 double /*threshold*/) const override {
    table.number(predictions[0]);
  }

  nlohmann::ordered_json preamble(const ModelInfo& model) const override {
    return {{"target", model.target}, {"column", model.classes[0]}};
  }

  Measure measure(const SlideResults& results, const Cohort& cohort) const override {
    return regression_measure(single_predictions(results), true_values(results, cohort));
  }

  std::string leading_figure() const override { return "pearson"; }

  // All resamples of two or three patients may agree, and that is no interval.
  nlohmann::ordered_json figures(const SlideResults& results, const Cohort& cohort) const override {
    constexpr double kRounding = 1e-9;
    Estimates all = resample_patients(measure(results, cohort), by_patients(results, cohort));
    for (auto& [key, estimate] : all) {
      if (estimate.high - estimate.low <= kRounding * std::abs(estimate.value)) estimate = {estimate.value, NAN, NAN};
    }
    return estimates_json(all);
  }

  double p_value(const SlideResults& results, const Cohort& cohort) const override {
    return association_p_value(single_predictions(results), true_values(results, cohort));
  }

  std::vector<std::string> chart_names() const override { return {"scatter"}; }

  std::vector<Chart> charts(ScoredSet set, const Results& results, const Cohort& cohort) const override {
    return {scatter_plot(set, {{set == ScoredSet::kTest ? "Model" : "All folds", results.of(set)}}, cohort)};
  }

  std::vector<NamedChart> overlays(ScoredSet set, const std::vector<Contender>& runs,
                                   const Cohort& cohort) const override {
    return {{"scatter", scatter_plot(set, runs, cohort)}};
  }

  ColumnNames appraisal_columns(const Cohort& cohort) const override {
    return {cohort.value_name, "Prediction", "Error"};
  }
  std::string appraisal_order() const override { return "The largest errors come first."; }

  Appraisal appraise(const SlideResult& result, const Cohort& cohort) const override {
    const double truth = cohort.slides[result.slide].value;
    const double error = result.predictions[0] - truth;
    return {.right = true, .merit = -std::abs(error), .numbers = {truth, result.predictions[0], error}};
  }
};

}  // namespace

const TargetTools& value_tools() {
  static const ValueTools tools;
  return tools;
}

}  // namespace milgrad
