#pragma once

#include <nlohmann/json_fwd.hpp>

#include "milgrad/tools/cohort/splits.h"
#include "milgrad/tools/inference/model_file.h"
#include "milgrad/tools/metrics/chart.h"
#include "milgrad/tools/metrics/metrics.h"
#include "milgrad/tools/metrics/metrics_file.h"
#include "milgrad/tools/metrics/results.h"
#include "milgrad/tools/table/table.h"

namespace milgrad {

// A slide's predictions, as a page tells them.
struct Verdict {
  std::string name;     // Such as the class.
  double value;         // The number to show beside it.
  std::string details;  // That number in words.
  bool is_negative;     // Whether the model finds nothing of what the maps show.
};

// One slide's row in the report's table of patients.
struct Appraisal {
  bool right;
  double merit;  // Rows with less come first.
  std::vector<std::string> texts;
  std::vector<double> numbers;
};

// How a model's outputs become calls.
struct DecisionOptions {
  bool calibrate = true;
  ThresholdGoal goal;
};
struct Decision {
  Calibration calibration;
  double threshold = 0;  // On the calibrated predictions.
};

// One of several runs, scored on the same rows as the others.
struct Contender {
  std::string name;
  SlideResults results;
};

// All that the tools know of one kind of label: its columns, figures and plots. Its maths is a Target of the same name.
// Results may be by slide or by case.
class TargetTools {
 public:
  virtual ~TargetTools() = default;

  // Labels

  // Such as "a number (--value-column)".
  virtual std::string description() const = 0;
  virtual Cohort read_labels(const LabelOptions& options, const std::vector<InputFile>& inputs) const = 0;
  // Settles the outputs of a new model and the strata of its folds, or follows those of a trained one.
  virtual void settle_outputs(Cohort& cohort, const std::string& positive, int folds) const = 0;
  virtual void follow_model(Cohort& /*cohort*/, const ModelInfo& /*model*/) const {}
  // Fails if the fold's stopping slides can't choose its epoch.
  virtual void check_stopping_slides(const Cohort& /*cohort*/, const Fold& /*fold*/) const {}
  virtual void name_outputs(const Cohort& cohort, ModelInfo& model) const = 0;
  // The labels in a run's tables, and the options that read them back.
  virtual ColumnNames label_columns() const { return {"label"}; }
  virtual void add_labels(CsvWriter& table, const Cohort& cohort, size_t slide) const = 0;
  virtual LabelOptions own_labels(const ModelInfo& model) const = 0;
  // Such as "15 normal, 15 tumor".
  virtual std::string describe(const Cohort& cohort, const std::vector<size_t>& slides) const = 0;

  // Predictions

  virtual Decision fit_decision(const SlideResults& /*results*/, const Cohort& /*cohort*/,
                                const DecisionOptions& /*options*/) const {
    return {};
  }
  virtual Verdict verdict(const std::vector<double>& predictions, const ModelInfo& model, double threshold) const = 0;
  // The heading over verdicts' values, and whether lists of slides put the highest first.
  virtual std::string value_name(const ModelInfo& model) const = 0;
  virtual bool ranks_slides(const ModelInfo& /*model*/) const { return true; }
  // A sentence on how to read the predictions.
  virtual std::string explain(const ModelInfo& model) const = 0;
  // Those of predictions.csv after slide_id. The last ones hold the predictions themselves.
  virtual ColumnNames columns(const ModelInfo& model) const = 0;
  virtual void add_cells(CsvWriter& table, const std::vector<double>& predictions, const ModelInfo& model,
                         double threshold) const = 0;

  // Figures

  // What metrics.json starts with.
  virtual nlohmann::ordered_json preamble(const ModelInfo& model) const = 0;
  // The figures that need no threshold.
  virtual Measure measure(const SlideResults& results, const Cohort& cohort) const = 0;
  // The key of the one that stands for the rest. Higher is better.
  virtual std::string leading_figure() const = 0;
  // What metrics.json says of any set, and what more it says of one that is not a fold's.
  virtual nlohmann::ordered_json figures(const SlideResults& results, const Cohort& cohort) const = 0;
  virtual void add_details(nlohmann::ordered_json& /*figures*/, const SlideResults& /*results*/,
                           const Cohort& /*cohort*/) const {}
  // The chance of predictions this good if they had nothing to do with the labels. The results must be independent.
  virtual double p_value(const SlideResults& results, const Cohort& cohort) const = 0;

  // Pages

  // A chart for each name.
  virtual std::vector<std::string> chart_names() const = 0;
  virtual std::vector<Chart> charts(ScoredSet set, const Results& results, const Cohort& cohort) const = 0;
  virtual std::vector<NamedChart> overlays(ScoredSet set, const std::vector<Contender>& runs,
                                           const Cohort& cohort) const = 0;
  // The headings of an appraisal's texts and then of its numbers, and a sentence on the order of the rows.
  virtual ColumnNames appraisal_columns(const Cohort& cohort) const = 0;
  virtual std::string appraisal_order() const = 0;
  virtual Appraisal appraise(const SlideResult& result, const Cohort& cohort) const = 0;
};

// Fails if there is no target of that name.
const TargetTools& target_tools(const std::string& name);
// The name of the target that these options ask for.
std::string target_of(const LabelOptions& options);

// What the targets share.

// Resampling keeps each patient's results together.
Resampling by_patients(const SlideResults& results, const Cohort& cohort);
// Tests need this, since one patient's slides are not independent.
bool is_one_a_patient(const SlideResults& results, const Cohort& cohort);
nlohmann::ordered_json estimates_json(const Estimates& estimates);
std::vector<double> single_predictions(const SlideResults& results);
// Makes two strata of the cohort, with these names, if each has enough patients for the folds. Returns whether it did.
bool stratify(Cohort& cohort, int folds, const std::vector<std::string>& names,
              const std::function<bool(const LabelledSlide&)>& is_second);

}  // namespace milgrad
