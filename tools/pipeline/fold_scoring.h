#pragma once

#include "milgrad/tools/inference/feature_predictor.h"
#include "milgrad/tools/pipeline/feature_cohort.h"
#include "milgrad/tools/pipeline/train.h"

// What is done with a cohort's features once its folds are trained.
namespace milgrad {

// From a slide's scores to what is kept of them.
using SlideScorer = std::function<SlideResult(size_t slide, const Scores& scores)>;

// Each validation slide and case by its fold's network, and each test one by every network and by their ensemble.
FoldTrainer::Scored score_folds(const FeaturePredictor& predictor, const FeatureCohort& data, const FeatureCache& cache,
                                const std::vector<Fold>& folds, const SlideScorer& result_of);

// Gives the model a summary of the features outside the test set, by which it knows unfamiliar slides. A small cohort
// gets a note.
void add_feature_summary(Model& model, FeatureCohort& data, const FeatureCache& cache, const Monitor& monitor);

}  // namespace milgrad
