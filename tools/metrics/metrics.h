#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace milgrad {

// Slides' predicted probabilities beside their true classes. Of two classes, class 1 is the positive one.
struct ScoredSlides {
  int classes = 2;
  std::vector<double> probabilities;  // [slides, classes]
  std::vector<int> labels;
  std::vector<std::string> patients;  // One a slide; leave it empty if every slide has its own.
};

// A figure and its 95 % interval. NaN where it is undefined, as AUC is with one class.
struct Estimate {
  double value, low, high;
};

struct CurvePoint {
  double x, y, threshold;
};

// The deviation is the sample's, and NaN for a single value.
std::pair<double, double> mean_and_deviation(std::span<const double> values);

// Of two classes, the positive one if its probability reaches `threshold`; of more, the most probable.
int predicted_class(std::span<const double> probabilities, double threshold);

// Wilson's score interval for a share of so many independent trials.
Estimate wilson_interval(double share, double trials);

// "auc" and "auprc", with intervals from resampling patients, and "f1", "sensitivity", "specificity" and "accuracy",
// with score intervals. With more than two classes, all but accuracy are means over the classes present, each against
// the rest.
std::map<std::string, Estimate> classification_metrics(const ScoredSlides& slides, double threshold, uint64_t seed = 0,
                                                       int resamples = 2000);

// The threshold with the highest sensitivity + specificity. Give it validation data only. 0.5 unless there are two
// classes and both are present.
double choose_threshold(const ScoredSlides& validation);

// Counts as [true class][predicted class].
std::vector<std::vector<int>> confusion_matrix(const ScoredSlides& slides, double threshold);

// One class against the rest, from the highest threshold down. Empty where the curve is undefined.
std::vector<CurvePoint> roc_curve(const ScoredSlides& slides, int positive = 1);  // x: 1 - specificity; y: sensitivity
std::vector<CurvePoint> precision_recall_curve(const ScoredSlides& slides, int positive = 1);  // x: recall

}  // namespace milgrad
