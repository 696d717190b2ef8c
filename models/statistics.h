#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace milgrad {

// The deviation is the sample's, and NaN for a single value.
inline std::pair<double, double> mean_and_deviation(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  for (const double value : values) mean += value / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, std::sqrt(squares / (count - 1))};
}

// The value that `share` of the others lie under, interpolated as NumPy does. NaN if there are none.
inline double quantile(std::vector<double> values, double share) {
  if (values.empty()) return NAN;
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  const auto above = static_cast<size_t>(std::ceil(place));
  return std::lerp(values[below], values[above], place - static_cast<double>(below));
}

inline double median(std::vector<double> values) { return quantile(std::move(values), 0.5); }

}  // namespace milgrad
