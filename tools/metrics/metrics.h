#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "milgrad/models/statistics.h"
#include "milgrad/tools/metrics/resampling.h"

namespace milgrad {

// Slides' predicted probabilities beside their true classes. Of two classes, class 1 is the positive one.
struct ScoredSlides {
  int classes = 2;
  std::vector<double> probabilities;  // [slides, classes]
  std::vector<int> labels;
  std::vector<std::string> patients;  // One a slide; leave it empty if every slide has its own.
  std::vector<double> thresholds;     // Optional: each slide's own, instead of the one that a function is given.

  std::span<const double> row(size_t slide) const { return std::span(probabilities).subspan(slide * classes, classes); }
};

struct CurvePoint {
  double x, y, threshold;
};

// Of two classes, the positive one if its probability reaches `threshold`; of more, the most probable.
int predicted_class(std::span<const double> probabilities, double threshold);

// Wilson's score interval for a share of so many independent trials.
Estimate wilson_interval(double share, double trials);

// "auc", "auprc", "brier" and "calibration_error", which need no threshold.
Measure probability_measure(const ScoredSlides& slides);

// Those, with intervals from resampling patients, and "f1", "sensitivity", "specificity" and "accuracy", with score
// intervals. With more than two classes, the areas, F1, sensitivity and specificity are means over the classes present,
// each against the rest.
Estimates classification_metrics(const ScoredSlides& slides, double threshold, uint64_t seed = 0, int resamples = 2000);
// "auc", "auprc", "f1", "sensitivity", "specificity" and "precision" of one class against the rest.
Estimates class_metrics(const ScoredSlides& slides, int positive, double threshold);

// What a threshold should reach. Set one at most.
struct ThresholdGoal {
  std::optional<double> sensitivity, specificity;
};
// The threshold that reaches the goal and is best in the other respect or, without a goal, has the highest sensitivity
// + specificity. Give it validation data only. 0.5 unless there are two classes and both are present.
double choose_threshold(const ScoredSlides& validation, const ThresholdGoal& goal = {});

// Counts as [true class][predicted class].
std::vector<std::vector<int>> confusion_matrix(const ScoredSlides& slides, double threshold);

// One class against the rest, from the highest threshold down. Empty where the curve is undefined.
std::vector<CurvePoint> roc_curve(const ScoredSlides& slides, int positive = 1);  // x: 1 - specificity; y: sensitivity
std::vector<CurvePoint> precision_recall_curve(const ScoredSlides& slides, int positive = 1);  // x: recall

}  // namespace milgrad
