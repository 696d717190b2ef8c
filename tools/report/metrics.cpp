#include "milgrad/tools/report/metrics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "milgrad/engine/random.h"
#include "milgrad/models/ranking.h"

namespace milgrad {
namespace {

constexpr std::array kMetricNames = {"auc", "auprc", "f1", "sensitivity", "specificity", "accuracy"};
using MetricValues = std::array<double, kMetricNames.size()>;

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

// Sorts once; a resample then only says how many times each slide counts.
class WeightedMetrics {
 public:
  WeightedMetrics(const ScoredSlides& slides, double threshold)
      : labels_(slides.labels), predicted_(predicted_classes(slides, threshold)) {
    for (int c = 0; c < slides.classes; ++c) {
      const bool scored = slides.classes == 2 ? c == 1 : std::ranges::count(labels_, c) > 0;
      if (scored) rankings_.emplace(c, rank_class(slides, c));
    }
  }

  MetricValues operator()(std::span<const int> weights) const {
    const double total = std::reduce(weights.begin(), weights.end());
    MetricValues sums{};
    for (const auto& [c, ranking] : rankings_) {
      int actual = 0;
      int called = 0;
      int hits = 0;
      int correct = 0;
      for (size_t i = 0; i < weights.size(); ++i) {
        actual += weights[i] * (labels_[i] == c);
        called += weights[i] * (predicted_[i] == c);
        hits += weights[i] * (labels_[i] == c) * (predicted_[i] == c);
        correct += weights[i] * (labels_[i] == predicted_[i]);
      }
      const MetricValues values = {
          ranking.auc(weights), ranking.average_precision(weights),     2.0 * hits / (actual + called),
          1.0 * hits / actual,  1 - (called - hits) / (total - actual), correct / total};
      std::ranges::transform(sums, values, sums.begin(), std::plus());
    }
    for (double& sum : sums) sum /= static_cast<double>(rankings_.size());
    return sums;
  }

 private:
  std::vector<int> labels_;
  std::vector<int> predicted_;
  std::map<int, Ranking> rankings_;
};

// Numbers the patients in the order of their names, so that the order of the slides doesn't change an interval.
std::vector<int> number_patients(const ScoredSlides& slides) {
  std::vector<int> numbers(slides.labels.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::map<std::string_view, int> by_name;
  for (const std::string& patient : slides.patients) by_name[patient];
  for (int next = 0; auto& [name, number] : by_name) number = next++;
  for (size_t i = 0; i < slides.patients.size(); ++i) numbers[i] = by_name[slides.patients[i]];
  return numbers;
}

double sorted_quantile(const std::vector<double>& sorted, double share) {
  if (sorted.empty()) return NAN;
  const double place = share * static_cast<double>(sorted.size() - 1);
  return std::lerp(sorted[size_t(place)], sorted[size_t(std::ceil(place))], place - std::floor(place));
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

std::map<std::string, Estimate> classification_metrics(const ScoredSlides& slides, double threshold, uint64_t seed,
                                                       int resamples) {
  const WeightedMetrics measure(slides, threshold);
  const std::vector<int> patient = number_patients(slides);
  std::vector<int> weights(patient.size(), 1);
  const MetricValues whole = measure(weights);

  std::array<std::vector<double>, kMetricNames.size()> samples;
  std::vector<int> draws(patient.empty() ? 0 : std::ranges::max(patient) + 1);
  Random random(seed);
  for (int resample = 0; resample < resamples; ++resample) {
    std::ranges::fill(draws, 0);
    for (size_t i = 0; i < draws.size(); ++i) ++draws[random.below(std::ssize(draws))];
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = draws[patient[i]];
    const MetricValues values = measure(weights);
    for (size_t m = 0; m < values.size(); ++m) {
      if (!std::isnan(values[m])) samples[m].push_back(values[m]);
    }
  }

  std::map<std::string, Estimate> metrics;
  for (size_t m = 0; m < whole.size(); ++m) {
    std::ranges::sort(samples[m]);
    metrics[kMetricNames[m]] = {whole[m], sorted_quantile(samples[m], 0.025), sorted_quantile(samples[m], 0.975)};
  }
  return metrics;
}

double choose_threshold(const ScoredSlides& validation) {
  if (validation.classes != 2) return 0.5;
  const std::vector<Ranking::Step> steps = threshold_steps(validation, 1);
  double threshold = 0.5;
  double best = 0;
  for (size_t i = 1; i + 1 < steps.size(); ++i) {
    // Youden's J times both classes' sizes: whole numbers, so that equal values tie exactly.
    const double gain = steps[i].positives * steps.back().negatives - steps[i].negatives * steps.back().positives;
    const double between = std::midpoint(steps[i].threshold, steps[i + 1].threshold);
    if (gain < best || gain == 0 || (gain == best && std::abs(between - 0.5) > std::abs(threshold - 0.5))) continue;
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
