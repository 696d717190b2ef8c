#pragma once

#include "milgrad/tools/inference/slide_scores.h"
#include "milgrad/tools/metrics/localisation.h"

namespace milgrad {

// What is kept of one model's scores on one labelled slide.
struct SlideResult {
  size_t slide = 0;  // An index into Cohort::slides.
  std::vector<double> predictions;
  std::optional<double> dice, tile_specificity;
  std::optional<LesionMatches> lesions;
  bool learnt_from_outlines = false;  // As in SlideScores.

  // Localisation is scored if the tumour and the tiles' places are known, and the model can call tiles.
  static SlideResult of(size_t slide, const SlideScores& scores, const std::optional<Region>& tumor = {});
  // Scores localisation as for a slide with no regions.
  void drop_regions();
};
using SlideResults = std::vector<SlideResult>;

struct FoldResults {
  SlideResults validation, test;
  double validation_loss = 0;
};

// Validation slides are each scored by their fold, and test slides by the deployed model.
enum class ScoredSet { kValidation, kTest };
inline const char* set_name(ScoredSet set) { return set == ScoredSet::kTest ? "test" : "validation"; }

// What `train` or `evaluate` measured.
struct Results {
  std::vector<FoldResults> folds;
  SlideResults test;

  // The folds' networks have one threshold. The deployed model has the same, unless it was trained anew.
  double fold_threshold = 0.5, threshold = 0.5;
  bool test_is_unseen = true;  // False if the model doesn't say what it was trained on.

  SlideResults of(ScoredSet set) const;
  double threshold_of(ScoredSet set) const { return set == ScoredSet::kTest ? threshold : fold_threshold; }
};

}  // namespace milgrad
