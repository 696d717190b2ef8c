#pragma once

#include "milgrad/tools/metrics/results.h"
#include "milgrad/tools/report/predictions.h"

namespace milgrad {

// The tables that `predict` or `train` wrote, read back beside the labels.
struct StoredPredictions {
  ModelInfo model;
  Predictions slides, patients;
  Cohort cohort;  // The slides that count. Their inputs' paths are their subfolders.
  bool test_is_unseen = true;

  // Only what can test the model: the labels' test set if they name one, and never a patient that it was trained on.
  static StoredPredictions of_predict(const std::filesystem::path& folder, LabelOptions labels);
  static StoredPredictions of_run(const std::filesystem::path& folder);

  // Of those of the cohort's slides that are in the set.
  SlideResults by_slide(ScoredSet set) const;
  // Where patients.csv lacks a case's slides together, it gets the mean of theirs, and the cohort gets a note.
  SlideResults by_case(ScoredSet set);

  // A model that reads pixels gives all of a patient's slides one prediction, which must count once.
  void count_patients_once();
};

// "predict", "train", or empty if the folder is neither's.
std::string command_that_wrote(const std::filesystem::path& folder);

}  // namespace milgrad
