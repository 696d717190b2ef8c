#pragma once

#include <nlohmann/json_fwd.hpp>

#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/inference/model_file.h"
#include "milgrad/tools/metrics/chart.h"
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

// All that the tools know of one kind of label: its columns, figures and plots. Its maths is a Target of the same name.
class TargetTools {
 public:
  virtual ~TargetTools() = default;

  // Labels

  virtual Cohort read_labels(const LabelOptions& options, const std::vector<InputFile>& inputs) const = 0;
  // Settles the outputs of a new model and the strata of its folds, or follows those of a trained one.
  virtual void settle_outputs(Cohort& cohort, const std::string& positive) const = 0;
  virtual void follow_model(Cohort& cohort, const ModelInfo& model) const = 0;
  virtual std::string label_text(const Cohort& cohort, size_t slide) const = 0;
  // Such as "15 normal, 15 tumor".
  virtual std::string describe(const Cohort& cohort, const std::vector<size_t>& slides) const = 0;

  // Predictions

  virtual double fit_threshold(const SlideResults& results, const Cohort& cohort) const = 0;
  virtual Verdict verdict(const std::vector<double>& predictions, const ModelInfo& model, double threshold) const = 0;
  // The heading over verdicts' values, and whether lists of slides put the highest first.
  virtual std::string value_name(const ModelInfo& model) const = 0;
  virtual bool ranks_slides(const ModelInfo& model) const = 0;
  // A sentence on how to read the predictions, or nothing.
  virtual std::string explain(const ModelInfo& model) const = 0;
  // Those of predictions.csv after slide_id. The last ones hold the predictions themselves.
  virtual ColumnNames columns(const ModelInfo& model) const = 0;
  virtual void add_cells(CsvWriter& table, const std::vector<double>& predictions, const ModelInfo& model,
                         double threshold) const = 0;

  // Figures

  // What metrics.json starts with, and what it says of one set of slides.
  virtual nlohmann::ordered_json preamble(const Results& results, const Cohort& cohort) const = 0;
  virtual nlohmann::ordered_json figures(const SlideResults& results, const Cohort& cohort, double threshold) const = 0;
  // The key of the figure that is highest for the best fold.
  virtual std::string leading_figure() const = 0;
  // A chart for each name.
  virtual std::vector<std::string> chart_names() const = 0;
  virtual std::vector<Chart> charts(ScoredSet set, const Results& results, const Cohort& cohort,
                                    const MetricsFile& metrics) const = 0;
  // The headings of an appraisal's texts and then of its numbers.
  virtual ColumnNames appraisal_columns(const Cohort& cohort) const = 0;
  virtual Appraisal appraise(const SlideResult& result, const Cohort& cohort, double threshold) const = 0;
};

// Fails if there is no target of that name.
const TargetTools& target_tools(const std::string& name);
// The name of the target that these options ask for.
std::string target_of(const LabelOptions& options);

}  // namespace milgrad
