#pragma once

#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/inference/scores.h"
#include "milgrad/tools/metrics/localisation.h"
#include "milgrad/tools/metrics/metrics.h"

// From a model's scores to metrics.json, for `train` and `evaluate` alike.
namespace milgrad {

// What is kept of one model's scores on one labelled slide.
struct SlideResult {
  size_t slide = 0;  // An index into Cohort::slides.
  std::vector<double> probabilities;
  std::optional<double> dice, tile_specificity;
  std::optional<LesionMatches> lesions;
  bool learnt_from_outlines = false;  // As in SlideScores.
  int prediction = 0;                 // Once the threshold is known.

  // Localisation is scored if the tumour and the tiles' places are known.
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

  // The folds' networks have one threshold. The deployed model has the same, unless it was trained anew.
  double fold_threshold = 0.5, threshold = 0.5;
  bool test_is_unseen = true;  // False if the model doesn't say what it was trained on.

  SlideResults out_of_fold() const;
  // Call it once the thresholds are set.
  void decide();
};

ScoredSlides scored_slides(const SlideResults& results, const Cohort& cohort);

std::string metrics_json(const Results& results, const Cohort& cohort);

// A metrics.json read back.
class MetricsFile {
 public:
  explicit MetricsFile(const std::filesystem::path& path);
  MetricsFile(const std::string& json, const std::string& source);

  // The number at a JSON pointer such as "/folds/0/test/auc/value". NaN if there is none.
  double number(const std::string& pointer) const;
  // The headline figures, as lines for a terminal.
  std::string summary() const;

 private:
  std::map<std::string, double> numbers_;
  std::string positive_;
  bool test_is_unseen_ = true;
};

}  // namespace milgrad
