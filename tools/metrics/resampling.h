#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace milgrad {

inline constexpr double kNormal975 = 1.959963984540054;  // The normal distribution's 97.5th percentile.

// A figure and its 95 % interval. NaN where it is undefined, as AUC is with one class.
struct Estimate {
  double value, low, high;
};
using Estimates = std::map<std::string, Estimate>;

// Figures of a set of rows, ready to be worked out many times over.
struct Measure {
  std::vector<std::string> keys;
  // Gives a value for each key, from how many times each row counts. Several threads call it at once.
  std::function<std::vector<double>(std::span<const int> weights)> values;
};

struct Resampling {
  std::vector<int> patients;  // Each row's, numbered from 0.
  uint64_t seed = 0;
  int resamples = 2000;
};

// In the order of their names, so that the order of the rows doesn't change an interval. Without names, each of the
// rows has its own patient.
std::vector<int> number_patients(const std::vector<std::string>& names, size_t rows);

// The percentile bootstrap. A resample draws patients with replacement, and takes all of their rows.
Estimates resample_patients(const Measure& measure, const Resampling& how);

// The first's figures less the second's, on the same rows. Both see the same resamples, so the intervals are paired.
Measure difference(const Measure& first, const Measure& second);

}  // namespace milgrad
