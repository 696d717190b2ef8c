#pragma once

#include "milgrad/models/training/bag_training.h"
#include "milgrad/tools/cohort/splits.h"
#include "milgrad/tools/job/compute.h"
#include "milgrad/tools/job/settings.h"
#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {

// What every kind of training takes. What is unset follows the recipe.
struct TrainOptions {
  std::filesystem::path out;
  LabelOptions labels;
  std::string recipe;
  std::string positive;
  int folds = 5;
  std::vector<int> only_folds;  // From 1. Other processes train the rest, and the last to end finishes the run.
  bool site_folds = false;
  uint64_t seed = 1;
  std::optional<int> epochs, patience;
  std::optional<double> rate, weight_decay, dropout;
  bool as_published = false;
  bool overwrite = false;
  ComputeOptions compute;
  std::optional<int> batch;  // Bags a step.
  bool nested = false;       // Other patients than a fold's validation ones choose its epoch.
  DecisionOptions decision;

  // Gives the recipe what is set here, and fills in the rest from it.
  void settle(int& recipe_epochs, int& recipe_patience, math::UpdateRule& rule, double& recipe_dropout);
};

// Checks the options, settles the target's outputs, splits the cohort and audits it. `tiles` holds each slide's bag
// size, or nothing. What the user should know is noted and added to the cohort's notes.
std::vector<Fold> plan_folds(Cohort& cohort, std::span<const int64_t> tiles, const TrainOptions& options,
                             const Monitor& monitor);

// The options that a resumed run must share, and a digest of the slides, labels and folds.
Settings training_settings(const TrainOptions& options, const Cohort& cohort, const std::vector<Fold>& folds);

}  // namespace milgrad
