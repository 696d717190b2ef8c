#pragma once

#include "milgrad/tools/cohort/cases.h"
#include "milgrad/tools/inference/slide_scores.h"
#include "milgrad/tools/metrics/localisation.h"

namespace milgrad {

// What is kept of one model's scores on one labelled slide, or on the slides of one case together.
struct SlideResult {
  size_t slide = 0;  // An index into Cohort::slides.
  std::vector<double> predictions;
  std::optional<double> dice, tile_specificity;
  std::optional<LesionMatches> lesions;
  bool learnt_from_outlines = false;  // As in SlideScores.
  double threshold = 0.5;             // The one that it is called by.
  Case joined;                        // Only in results by case. `slide` is then the first of them.

  // Localisation is scored if the tumour and the tiles' places are known, and the model can call tiles.
  static SlideResult of(size_t slide, const SlideScores& scores, const std::optional<Region>& tumor = {});
  // Scores localisation as for a slide with no regions.
  void drop_regions();
};
using SlideResults = std::vector<SlideResult>;

struct FoldResults {
  SlideResults validation, test;
  double validation_loss = 0;
  std::string name;
};

// Validation slides are each scored by their fold, and test slides by the deployed model.
enum class ScoredSet { kValidation, kTest };
inline const char* set_name(ScoredSet set) { return set == ScoredSet::kTest ? "test" : "validation"; }

// All the scores of a job, by slide or by case.
struct Results {
  std::vector<FoldResults> folds;
  SlideResults test;

  SlideResults of(ScoredSet set) const;
  // Calls `visit` with each list of results.
  void each_list(const std::function<void(SlideResults&)>& visit);
};

// For a cohort in which each case is one row.
Results as_cases(Results slides, const Cohort& cohort);

// What `train` or `evaluate` measured.
struct Findings {
  Results slides, cases;
  bool test_is_unseen = true;  // False if the model doesn't say what it was trained on.
  bool validation_chose_epoch = true;

  // The cases, without the slides of patients whose labels differ.
  Results patients() const;
  // Whether the figures by patient come first. They do if they differ from those by slide, and leave few slides out.
  bool leads_by_patient() const;
};

// Whether figures by patient, which hold so many of the slides, can stand for the cohort.
inline bool covers_enough(size_t covered_slides, size_t slides) { return 10 * covered_slides >= 9 * slides; }

}  // namespace milgrad
