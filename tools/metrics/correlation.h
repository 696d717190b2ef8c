#pragma once

#include "milgrad/tools/metrics/resampling.h"

// How closely predicted numbers follow true ones.
namespace milgrad {

// "pearson", "spearman", "r2" and "mae", as SciPy and scikit-learn define them.
Measure regression_measure(const std::vector<double>& predicted, const std::vector<double>& truth);

// From 1. Equal values share the mean of their ranks.
std::vector<double> mid_ranks(const std::vector<double>& values);

// The chance that shuffling one of the two would make them rise together at least this much, by the normal
// approximation. With ranks against 0 and 1, it is the one-sided Mann–Whitney test.
double association_p_value(const std::vector<double>& first, const std::vector<double>& second);

// Benjamini and Hochberg's false discovery rates. A NaN stays one, and is not counted as a test.
std::vector<double> q_values(const std::vector<double>& p_values);

}  // namespace milgrad
