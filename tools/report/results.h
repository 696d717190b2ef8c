#pragma once

#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/cohort/scores.h"
#include "milgrad/tools/report/localisation.h"
#include "milgrad/tools/report/metrics.h"

// From a model's scores to metrics.json, for `train` and `evaluate` alike.
namespace milgrad {

// What is kept of one model's scores on one labelled slide.
struct SlideResult {
  size_t slide = 0;  // An index into Cohort::slides.
  std::vector<double> probabilities;
  std::optional<double> dice, tile_specificity;
  std::optional<LesionMatches> lesions;

  // Localisation is scored if the tumour is known and the tiles have probabilities.
  static SlideResult of(size_t slide, const SlideScores& scores, const std::optional<Region>& tumour = {});
};
using SlideResults = std::vector<SlideResult>;

struct FoldResults {
  SlideResults validation, test;
  double validation_loss = 0;
};

struct Results {
  std::vector<FoldResults> folds;
  SlideResults test;  // By the model that is deployed.

  SlideResults out_of_fold() const;
};

ScoredSlides scored_slides(const SlideResults& results, const Cohort& cohort);

void write_metrics(const std::filesystem::path& path, const Results& results, const Cohort& cohort, double threshold);

// A metrics.json read back.
class MetricsFile {
 public:
  explicit MetricsFile(const std::filesystem::path& path);

  // The number at a JSON pointer such as "/folds/0/test/auc/value". NaN if there is none.
  double number(const std::string& pointer) const;
  // The headline figures, as lines for a terminal.
  std::string summary() const;

 private:
  std::map<std::string, double> numbers_;
  std::string positive_;
};

}  // namespace milgrad
