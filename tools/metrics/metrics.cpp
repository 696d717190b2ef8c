#include "milgrad/tools/metrics/metrics.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>

#include "milgrad/engine/random.h"
#include "milgrad/models/ranking.h"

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
    predicted[i] =
        predicted_class(std::span(slides.probabilities).subspan(i * slides.classes, slides.classes), threshold);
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
  Proportion sensitivity, specificity;
  Proportion overlap;  // The hits among the slides that are in the class or are called so.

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
    if (actual || called) counts.overlap.add(patients[i], actual && called);
  }
  return counts;
}

// Numbers the patients in the order of their names, so that the order of the slides doesn't change an interval.
std::vector<int> number_patients(const ScoredSlides& slides) {
  std::vector<int> numbers(slides.labels.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::map<std::string_view, int> by_name;
  for (const std::string& patient : slides.patients) by_name.try_emplace(patient);
  int next = 0;
  for (auto& [name, number] : by_name) {
    number = next;
    ++next;
  }
  for (size_t i = 0; i < slides.patients.size(); ++i) numbers[i] = by_name[slides.patients[i]];
  return numbers;
}

double sorted_quantile(const std::vector<double>& sorted, double share) {
  if (sorted.empty()) return NAN;
  const double place = share * static_cast<double>(sorted.size() - 1);
  return std::lerp(sorted[size_t(place)], sorted[size_t(std::ceil(place))], place - std::floor(place));
}

struct Resampling {
  std::vector<int> patients;  // Each slide's.
  uint64_t seed;
  int resamples;
};

// `measure` takes how many times each slide counts.
Estimate resample_patients(const Resampling& how, const std::function<double(std::span<const int>)>& measure) {
  std::vector<int> weights(how.patients.size(), 1);
  const double whole = measure(weights);
  std::vector<double> samples;
  std::vector<int> draws(weights.empty() ? 0 : std::ranges::max(how.patients) + 1);
  Random random(how.seed);
  for (int resample = 0; resample < how.resamples; ++resample) {
    std::ranges::fill(draws, 0);
    for (size_t i = 0; i < draws.size(); ++i) {
      const auto patient = random.below(std::ssize(draws));
      ++draws[patient];
    }
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = draws[how.patients[i]];
    const double value = measure(weights);
    if (!std::isnan(value)) samples.push_back(value);
  }
  std::ranges::sort(samples);
  constexpr double kLowQuantile = 0.025, kHighQuantile = 0.975;  // A 95 % interval.
  return {whole, sorted_quantile(samples, kLowQuantile), sorted_quantile(samples, kHighQuantile)};
}

// If the classes are perfectly apart, every resample gives the same figure. Then all that has been seen is `pairs`
// independent pairs of a positive and a negative slide in the right order, and that is a proportion.
Estimate unless_a_point(const Estimate& resampled, double pairs) {
  constexpr double kRounding = 1e-9;
  return resampled.high - resampled.low < kRounding ? wilson_interval(resampled.value, pairs) : resampled;
}

std::vector<Ranking::Step> threshold_steps(const ScoredSlides& slides, int positive) {
  std::vector<Ranking::Step> steps(1);
  rank_class(slides, positive).sweep([&](const auto&, const Ranking::Step& step) { steps.push_back(step); });
  return steps;
}

}  // namespace

std::pair<double, double> mean_and_deviation(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  double mean = 0, squares = 0;
  for (const double value : values) mean += value / count;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, std::sqrt(squares / (count - 1))};
}

int predicted_class(std::span<const double> probabilities, double threshold) {
  if (probabilities.size() == 2) return probabilities[1] >= threshold ? 1 : 0;
  return static_cast<int>(std::ranges::max_element(probabilities) - probabilities.begin());
}

Estimate wilson_interval(double share, double trials) {
  constexpr double kZ = 1.959963984540054;  // The normal distribution's 97.5th percentile.
  const double pull = kZ * kZ / trials;
  const double centre = (share + pull / 2) / (1 + pull);
  const double margin = std::sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull);
  return {share, share == 0 ? 0 : centre - margin, share == 1 ? 1 : centre + margin};
}

std::map<std::string, Estimate> classification_metrics(const ScoredSlides& slides, double threshold, uint64_t seed,
                                                       int resamples) {
  const std::vector<int> predicted = predicted_classes(slides, threshold);
  const Resampling how{number_patients(slides), seed, resamples};

  std::vector<Ranking> rankings;
  std::vector<Estimate> sensitivities, specificities, f1s;
  double pairs = INFINITY;
  for (const int c : scored_classes(slides)) {
    rankings.push_back(rank_class(slides, c));
    const ClassProportions counts = count_class(c, slides.labels, predicted, how.patients);
    sensitivities.push_back(counts.sensitivity.estimate());
    specificities.push_back(counts.specificity.estimate());
    f1s.push_back(counts.f1());
    pairs = std::min({pairs, counts.sensitivity.independent_slides(), counts.specificity.independent_slides()});
  }
  Proportion accuracy;
  for (size_t i = 0; i < predicted.size(); ++i) accuracy.add(how.patients[i], predicted[i] == slides.labels[i]);

  const auto mean_area = [&](double (Ranking::*area)(std::span<const int>) const) {
    const auto measure = [&](std::span<const int> weights) {
      double sum = 0;
      for (const Ranking& ranking : rankings) sum += (ranking.*area)(weights);
      return sum / static_cast<double>(rankings.size());
    };
    return unless_a_point(resample_patients(how, measure), pairs);
  };
  return {{"auc", mean_area(&Ranking::auc)},
          {"auprc", mean_area(&Ranking::average_precision)},
          {"f1", mean_estimate(f1s)},
          {"sensitivity", mean_estimate(sensitivities)},
          {"specificity", mean_estimate(specificities)},
          {"accuracy", accuracy.estimate()}};
}

double choose_threshold(const ScoredSlides& validation) {
  constexpr double kEvenOdds = 0.5;
  if (validation.classes != 2) return kEvenOdds;
  const std::vector<Ranking::Step> steps = threshold_steps(validation, 1);
  double threshold = kEvenOdds;
  double best = 0;
  for (size_t i = 1; i + 1 < steps.size(); ++i) {
    // Youden's J times both classes' sizes: whole numbers, so that equal values tie exactly.
    const double gain = steps[i].positives * steps.back().negatives - steps[i].negatives * steps.back().positives;
    const double between = std::midpoint(steps[i].threshold, steps[i + 1].threshold);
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
