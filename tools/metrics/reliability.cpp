#include "milgrad/tools/metrics/reliability.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace milgrad {
namespace {

constexpr size_t kErrorBins = 10;

double total_weight(std::span<const int> weights) { return std::reduce(weights.begin(), weights.end()); }

}  // namespace

Reliability::Reliability(const ScoredSlides& slides) {
  for (size_t i = 0; i < slides.labels.size(); ++i) {
    const std::span<const double> row = slides.row(i);
    double squared_error = 0;
    for (int c = slides.classes == 2 ? 1 : 0; c < slides.classes; ++c) {
      const double error = row[c] - (c == slides.labels[i] ? 1 : 0);
      squared_error += error * error;
    }
    const auto most_probable = std::ranges::max_element(row);
    const bool right = most_probable - row.begin() == slides.labels[i];
    const double bin = std::clamp(*most_probable * kErrorBins, 0.0, kErrorBins - 1.0);
    rows_.push_back({squared_error, *most_probable - (right ? 1 : 0), static_cast<size_t>(bin)});
  }
}

double Reliability::brier(std::span<const int> weights) const {
  double sum = 0;
  for (size_t i = 0; i < rows_.size(); ++i) sum += weights[i] * rows_[i].squared_error;
  return sum / total_weight(weights);
}

double Reliability::calibration_error(std::span<const int> weights) const {
  std::array<double, kErrorBins> gaps{};
  for (size_t i = 0; i < rows_.size(); ++i) gaps[rows_[i].bin] += weights[i] * rows_[i].overconfidence;
  double sum = 0;
  for (const double gap : gaps) sum += std::abs(gap);
  return sum / total_weight(weights);
}

std::vector<ReliabilityPoint> reliability_curve(const ScoredSlides& slides) {
  struct Forecast {
    double probability;
    bool came_true;
  };
  std::vector<Forecast> forecasts;
  for (size_t i = 0; i < slides.labels.size(); ++i) {
    const int c = predicted_class(slides.row(i), /*threshold=*/0);
    forecasts.push_back({slides.row(i)[c], slides.labels[i] == c});
  }
  std::ranges::sort(forecasts, {}, &Forecast::probability);

  // 3 groups of 10 for 30 slides, and 10 groups from 300 slides on.
  constexpr double kSlidesASquaredGroup = 3;
  constexpr size_t kMostGroups = 10;
  const auto wanted = static_cast<size_t>(std::sqrt(static_cast<double>(forecasts.size()) / kSlidesASquaredGroup));
  const size_t groups = std::clamp<size_t>(wanted, 1, kMostGroups);
  std::vector<ReliabilityPoint> curve;
  size_t first = 0;
  for (size_t group = 1; group <= groups; ++group) {
    const size_t last = group * forecasts.size() / groups;
    if (last <= first) continue;
    // Equal probabilities stay in one group, or their order would decide the curve.
    const auto end = std::ranges::upper_bound(forecasts, forecasts[last - 1].probability, {}, &Forecast::probability);
    const std::span members(forecasts.begin() + first, end);
    const auto count = static_cast<double>(members.size());
    double probability = 0;
    for (const Forecast& forecast : members) probability += forecast.probability / count;
    const auto hits = static_cast<double>(std::ranges::count(members, true, &Forecast::came_true));
    curve.push_back({probability, wilson_interval(hits / count, count), members.size()});
    first += members.size();
  }
  return curve;
}

}  // namespace milgrad
