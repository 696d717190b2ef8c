#include "milgrad/tools/metrics/metrics.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>

#include "milgrad/models/ranking.h"
#include "milgrad/tools/metrics/reliability.h"

namespace milgrad {
namespace {

void check_scored(const ScoredSlides& slides) {
  const size_t count = slides.labels.size();
  require(slides.classes >= 2 && slides.probabilities.size() == count * slides.classes &&
              (slides.patients.empty() || slides.patients.size() == count),
          "the probabilities or patients don't match the {} labels", count);
  for (const int label : slides.labels) require(label >= 0 && label < slides.classes, "there is no class {}", label);
  for (const double value : slides.probabilities) require(std::isfinite(value), "a probability is {}", value);
}

Ranking rank_class(const ScoredSlides& slides, int positive) {
  check_scored(slides);
  require(positive >= 0 && positive < slides.classes, "there is no class {}", positive);
  std::vector<double> scores(slides.labels.size());
  for (size_t i = 0; i < scores.size(); ++i) scores[i] = slides.probabilities[i * slides.classes + positive];
  return {scores, slides.labels, positive};
}

std::vector<int> predicted_classes(const ScoredSlides& slides, double threshold) {
  check_scored(slides);
  std::vector<int> predicted(slides.labels.size());
  for (size_t i = 0; i < predicted.size(); ++i) {
    predicted[i] = predicted_class(slides.row(i), slides.thresholds.empty() ? threshold : slides.thresholds.at(i));
  }
  return predicted;
}

// Of two classes, the positive one. Of more, each that is present.
std::vector<int> scored_classes(const ScoredSlides& slides) {
  if (slides.classes == 2) return {1};
  const std::set<int> present(slides.labels.begin(), slides.labels.end());
  return {present.begin(), present.end()};
}

Estimate mean_estimate(const std::vector<Estimate>& estimates) {
  Estimate mean{0, 0, 0};
  for (const Estimate& one : estimates) mean = {mean.value + one.value, mean.low + one.low, mean.high + one.high};
  const auto count = static_cast<double>(estimates.size());
  return {mean.value / count, mean.low / count, mean.high / count};
}

// A share of slides, each with its patient's number.
class Proportion {
 public:
  void add(int patient, bool counts) {
    ++slides_of_[patient];
    ++slides_;
    counted_ += counts ? 1 : 0;
  }

  // A patient's slides are taken to succeed or fail together. Kish's formula then says how many independent ones they
  // are worth.
  double independent_slides() const {
    double squares = 0;
    for (const auto& [patient, slides] : slides_of_) squares += slides * slides;
    return slides_ * slides_ / squares;
  }

  Estimate estimate() const { return wilson_interval(counted_ / slides_, independent_slides()); }

 private:
  std::map<int, double> slides_of_;
  double slides_ = 0, counted_ = 0;
};

// One class against the rest.
struct ClassProportions {
  Proportion sensitivity, specificity, precision;
  Proportion overlap;  // The hits among the slides that are in the class or are called so.

  double independent_pairs() const {
    return std::min(sensitivity.independent_slides(), specificity.independent_slides());
  }

  // F1 is 2J / (1 + J) of that overlap J, and rises with it.
  Estimate f1() const {
    const Estimate j = overlap.estimate();
    const auto f1_of = [](double share) { return 2 * share / (1 + share); };
    return {f1_of(j.value), f1_of(j.low), f1_of(j.high)};
  }
};

ClassProportions count_class(int c, const std::vector<int>& labels, const std::vector<int>& predicted,
                             const std::vector<int>& patients) {
  ClassProportions counts;
  for (size_t i = 0; i < labels.size(); ++i) {
    const bool actual = labels[i] == c;
    const bool called = predicted[i] == c;
    if (actual) counts.sensitivity.add(patients[i], called);
    if (!actual) counts.specificity.add(patients[i], !called);
    if (called) counts.precision.add(patients[i], actual);
    if (actual || called) counts.overlap.add(patients[i], actual && called);
  }
  return counts;
}

// If the classes are perfectly apart, every resample gives the same figure. Then all that has been seen is `pairs`
// independent pairs of a positive and a negative slide in the right order, and that is a proportion.
void widen_areas_that_are_points(Estimates& figures, double pairs) {
  constexpr double kRounding = 1e-9;
  for (const char* key : {"auc", "auprc"}) {
    Estimate& area = figures.at(key);
    if (area.high - area.low < kRounding) area = wilson_interval(area.value, pairs);
  }
}

// The means over `classes`, each against the rest.
Measure area_measure(const ScoredSlides& slides, const std::vector<int>& classes) {
  std::vector<Ranking> rankings;
  rankings.reserve(classes.size());
  for (const int c : classes) rankings.push_back(rank_class(slides, c));
  return {{"auc", "auprc"}, [rankings](std::span<const int> weights) {
            double auc = 0, auprc = 0;
            for (const Ranking& ranking : rankings) {
              auc += ranking.auc(weights);
              auprc += ranking.average_precision(weights);
            }
            const auto count = static_cast<double>(rankings.size());
            return std::vector{auc / count, auprc / count};
          }};
}

std::vector<Ranking::Step> threshold_steps(const ScoredSlides& slides, int positive) {
  std::vector<Ranking::Step> steps(1);
  rank_class(slides, positive).sweep([&](const auto&, const Ranking::Step& step) { steps.push_back(step); });
  return steps;
}

// Midway between a step's probability and the next lower one. Step 0 calls no slide positive, and the last calls all.
double threshold_after(const std::vector<Ranking::Step>& steps, size_t step) {
  if (step == 0) return std::nextafter(std::midpoint(steps[1].threshold, 1.0), 2.0);
  return std::midpoint(steps[step].threshold, step + 1 < steps.size() ? steps[step + 1].threshold : 0);
}

double threshold_for_goal(const std::vector<Ranking::Step>& steps, const ThresholdGoal& goal) {
  const Ranking::Step& total = steps.back();
  if (goal.sensitivity) {
    const auto reaches = [&](const Ranking::Step& step) {
      return step.positives / total.positives >= *goal.sensitivity;
    };
    size_t step = std::ranges::find_if(steps, reaches) - steps.begin();
    while (step + 1 < steps.size() && steps[step + 1].negatives == steps[step].negatives)
      ++step;  // These cost nothing.
    return threshold_after(steps, step);
  }
  const auto misses = [&](const Ranking::Step& step) {
    return (total.negatives - step.negatives) / total.negatives < goal.specificity.value_or(0);
  };
  size_t step = std::ranges::find_if(steps, misses) - steps.begin() - 1;
  while (step > 0 && steps[step - 1].positives == steps[step].positives) --step;  // These find nothing.
  return threshold_after(steps, step);
}

}  // namespace

int predicted_class(std::span<const double> probabilities, double threshold) {
  if (probabilities.size() == 2) return probabilities[1] >= threshold ? 1 : 0;
  return static_cast<int>(std::ranges::max_element(probabilities) - probabilities.begin());
}

Estimate wilson_interval(double share, double trials) {
  const double pull = kNormal975 * kNormal975 / trials;
  const double centre = (share + pull / 2) / (1 + pull);
  const double margin = std::sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull);
  return {share, share == 0 ? 0 : centre - margin, share == 1 ? 1 : centre + margin};
}

Measure probability_measure(const ScoredSlides& slides) {
  const Measure areas = area_measure(slides, scored_classes(slides));
  const auto values = [areas, reliability = Reliability(slides)](std::span<const int> weights) {
    std::vector<double> all = areas.values(weights);
    all.push_back(reliability.brier(weights));
    all.push_back(reliability.calibration_error(weights));
    return all;
  };
  return {{"auc", "auprc", "brier", "calibration_error"}, values};
}

Estimates classification_metrics(const ScoredSlides& slides, double threshold, uint64_t seed, int resamples) {
  const std::vector<int> predicted = predicted_classes(slides, threshold);
  const Resampling how{number_patients(slides.patients, predicted.size()), seed, resamples};

  std::vector<Estimate> sensitivities, specificities, f1s;
  double pairs = INFINITY;
  for (const int c : scored_classes(slides)) {
    const ClassProportions counts = count_class(c, slides.labels, predicted, how.patients);
    sensitivities.push_back(counts.sensitivity.estimate());
    specificities.push_back(counts.specificity.estimate());
    f1s.push_back(counts.f1());
    pairs = std::min(pairs, counts.independent_pairs());
  }
  Proportion accuracy;
  for (size_t i = 0; i < predicted.size(); ++i) accuracy.add(how.patients[i], predicted[i] == slides.labels[i]);

  Estimates figures = resample_patients(probability_measure(slides), how);
  widen_areas_that_are_points(figures, pairs);
  figures.insert({{"f1", mean_estimate(f1s)},
                  {"sensitivity", mean_estimate(sensitivities)},
                  {"specificity", mean_estimate(specificities)},
                  {"accuracy", accuracy.estimate()}});
  return figures;
}

Estimates class_metrics(const ScoredSlides& slides, int positive, double threshold) {
  const std::vector<int> predicted = predicted_classes(slides, threshold);
  const Resampling how{number_patients(slides.patients, predicted.size())};
  const ClassProportions counts = count_class(positive, slides.labels, predicted, how.patients);
  Estimates figures = resample_patients(area_measure(slides, {positive}), how);
  widen_areas_that_are_points(figures, counts.independent_pairs());
  figures.insert({{"f1", counts.f1()},
                  {"sensitivity", counts.sensitivity.estimate()},
                  {"specificity", counts.specificity.estimate()},
                  {"precision", counts.precision.estimate()}});
  return figures;
}

double choose_threshold(const ScoredSlides& validation, const ThresholdGoal& goal) {
  constexpr double kEvenOdds = 0.5;
  if (validation.classes != 2) return kEvenOdds;
  const std::vector<Ranking::Step> steps = threshold_steps(validation, 1);
  if (steps.back().positives == 0 || steps.back().negatives == 0) return kEvenOdds;
  if (goal.sensitivity || goal.specificity) return threshold_for_goal(steps, goal);
  double threshold = kEvenOdds;
  double best = 0;
  for (size_t i = 1; i + 1 < steps.size(); ++i) {
    // Youden's J times both classes' sizes: whole numbers, so that equal values tie exactly.
    const double gain = steps[i].positives * steps.back().negatives - steps[i].negatives * steps.back().positives;
    const double between = threshold_after(steps, i);
    const bool further_from_even = std::abs(between - kEvenOdds) > std::abs(threshold - kEvenOdds);
    if (gain < best || gain == 0 || (gain == best && further_from_even)) continue;
    best = gain;
    threshold = between;
  }
  return threshold;
}

std::vector<std::vector<int>> confusion_matrix(const ScoredSlides& slides, double threshold) {
  const std::vector<int> predicted = predicted_classes(slides, threshold);
  std::vector<std::vector<int>> counts(slides.classes, std::vector<int>(slides.classes));
  for (size_t i = 0; i < predicted.size(); ++i) ++counts[slides.labels[i]][predicted[i]];
  return counts;
}

std::vector<CurvePoint> roc_curve(const ScoredSlides& slides, int positive) {
  const std::vector<Ranking::Step> steps = threshold_steps(slides, positive);
  const Ranking::Step& total = steps.back();
  if (total.positives == 0 || total.negatives == 0) return {};
  std::vector<CurvePoint> curve(steps.size());
  std::ranges::transform(steps, curve.begin(), [&](const Ranking::Step& step) {
    return CurvePoint{step.negatives / total.negatives, step.positives / total.positives, step.threshold};
  });
  return curve;
}

std::vector<CurvePoint> precision_recall_curve(const ScoredSlides& slides, int positive) {
  const std::vector<Ranking::Step> steps = threshold_steps(slides, positive);
  if (steps.back().positives == 0) return {};
  std::vector<CurvePoint> curve(steps.size());
  std::ranges::transform(steps, curve.begin(), [&](const Ranking::Step& step) {
    const double called = step.positives + step.negatives;
    return CurvePoint{step.positives / steps.back().positives, called > 0 ? step.positives / called : 1,
                      step.threshold};
  });
  return curve;
}

}  // namespace milgrad
