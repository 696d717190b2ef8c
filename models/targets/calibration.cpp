#include "milgrad/models/targets/calibration.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace milgrad {
namespace {

// The logits that give these probabilities, with the highest at 0.
std::vector<double> logits_of(std::span<const double> probabilities) {
  constexpr double kLeastProbability = 1e-300;
  const double highest = std::ranges::max(probabilities);
  std::vector<double> logits(probabilities.size());
  std::ranges::transform(probabilities, logits.begin(), [&](double probability) {
    return std::log(std::max(probability, kLeastProbability) / highest);
  });
  return logits;
}

std::vector<double> calibrated_log_probabilities(std::vector<double> logits, const Calibration& calibration) {
  for (double& logit : logits) logit *= calibration.slope;
  if (logits.size() == 2) logits[1] += calibration.shift;
  const double highest = std::ranges::max(logits);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - highest);
  for (double& logit : logits) logit -= highest + std::log(total);
  return logits;
}

std::vector<double> calibrated_probabilities(std::vector<double> logits, const Calibration& calibration) {
  std::vector<double> values = calibrated_log_probabilities(std::move(logits), calibration);
  for (double& value : values) value = std::exp(value);
  return values;
}

// A convex cost at one calibration, with its first and second derivatives.
struct CalibrationCost {
  double value = 0;
  double by_slope = 0, by_shift = 0;
  double by_slope_twice = 0, by_both = 0, by_shift_twice = 0;

  // Adds the cross-entropy of one row against the probabilities that it should have had.
  void add_row(const std::vector<double>& logits, const std::vector<double>& wanted, const Calibration& calibration) {
    const std::vector<double> logs = calibrated_log_probabilities(logits, calibration);
    double mean_logit = 0;
    for (size_t c = 0; c < logits.size(); ++c) mean_logit += std::exp(logs[c]) * logits[c];
    for (size_t c = 0; c < logits.size(); ++c) {
      const double probability = std::exp(logs[c]);
      const double from_mean = logits[c] - mean_logit;
      value -= wanted[c] * logs[c];
      by_slope += (probability - wanted[c]) * logits[c];
      by_slope_twice += probability * from_mean * from_mean;
      if (logits.size() > 2 || c == 0) continue;
      by_shift += probability - wanted[c];
      by_both += probability * from_mean;
      by_shift_twice += probability * (1 - probability);
    }
  }

  // Newton's step.
  Calibration step_from(const Calibration& from, double length) const {
    const double curvature = by_shift_twice + 1e-9;  // With more than two classes, the shift has none.
    const double determinant = by_slope_twice * curvature - by_both * by_both;
    return {.slope = from.slope - length * (curvature * by_slope - by_both * by_shift) / determinant,
            .shift = from.shift - length * (by_slope_twice * by_shift - by_both * by_slope) / determinant};
  }
};

// As Platt has it, a class of n rows is trusted to (n + 1) / (n + 2). A few rows that are all right then don't make
// the model certain.
std::vector<std::vector<double>> wanted_by_class(std::span<const int> labels, size_t classes) {
  std::vector<std::vector<double>> wanted;
  for (size_t c = 0; c < classes; ++c) {
    const double doubt = 1.0 / static_cast<double>(std::ranges::count(labels, c) + 2);
    wanted.emplace_back(classes, doubt / static_cast<double>(classes - 1));
    wanted.back()[c] = 1 - doubt;
  }
  return wanted;
}

}  // namespace

Calibration Calibration::fit(std::span<const double> probabilities, std::span<const int> labels) {
  constexpr int kMostSteps = 200;
  constexpr double kSettled = 1e-10;
  constexpr double kShortestStep = 1e-12;
  if (labels.empty()) return {};
  const size_t classes = probabilities.size() / labels.size();
  std::vector<std::vector<double>> logits;
  logits.reserve(labels.size());
  for (size_t row = 0; row < labels.size(); ++row)
    logits.push_back(logits_of(probabilities.subspan(row * classes, classes)));
  if (std::ranges::count(logits, logits[0]) == std::ssize(logits)) return {};  // No slope could be told from them.

  const std::vector<std::vector<double>> wanted = wanted_by_class(labels, classes);
  const auto cost_of = [&](const Calibration& calibration) {
    // The term −log(slope) keeps the slope positive, so that calibration never turns a ranking round.
    CalibrationCost cost{.value = -std::log(calibration.slope),
                         .by_slope = -1 / calibration.slope,
                         .by_slope_twice = 1 / (calibration.slope * calibration.slope)};
    for (size_t row = 0; row < labels.size(); ++row) cost.add_row(logits[row], wanted[labels[row]], calibration);
    return cost;
  };

  Calibration best;
  CalibrationCost cost = cost_of(best);
  double length = 1;
  for (int step = 0; step < kMostSteps && length > kShortestStep; ++step) {
    const Calibration next = cost.step_from(best, length);
    const CalibrationCost next_cost = cost_of(next);
    const double gain = cost.value - next_cost.value;
    if (std::abs(gain) < kSettled) break;
    if (gain > 0) {
      best = next;
      cost = next_cost;
      length = std::min(1.0, 4 * length);
    } else {
      length /= 2;  // Also for the NaN of a negative slope.
    }
  }
  return best;
}

std::vector<double> Calibration::operator()(std::vector<double> probabilities) const {
  if (changes_nothing()) return probabilities;
  return calibrated_probabilities(logits_of(probabilities), *this);
}

Scores Calibration::ensemble(std::span<const Scores> members) const {
  Scores mean = mean_scores(members);
  if (changes_nothing()) return mean;
  std::vector<double> mean_logits(mean.predictions.size());
  for (const Scores& member : members) {
    const std::vector<double> logits = logits_of(member.predictions);
    for (size_t c = 0; c < logits.size(); ++c) mean_logits[c] += logits[c] / static_cast<double>(members.size());
  }
  mean.predictions = calibrated_probabilities(mean_logits, Calibration());
  return mean;
}

}  // namespace milgrad
