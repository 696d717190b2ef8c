#pragma once

#include "milgrad/tools/metrics/metrics.h"

// Whether probabilities mean what they say.
namespace milgrad {

// `weights` says how many times each slide counts.
class Reliability {
 public:
  explicit Reliability(const ScoredSlides& slides);

  // The mean squared error of the positive class's probability or, with more classes, of all of them summed.
  double brier(std::span<const int> weights) const;
  // Slides go into ten equal bins by the probability of their most probable class. This is the mean gap between that
  // probability and the share of the bin in which that class is right.
  double calibration_error(std::span<const int> weights) const;

 private:
  struct Row {
    double squared_error, overconfidence;
    size_t bin;
  };
  std::vector<Row> rows_;
};

struct ReliabilityPoint {
  double probability;  // The mean of a group of slides.
  Estimate share;      // How often it came true.
  size_t slides;
};
// Groups of equal size, fewer for a small cohort. Of two classes, it is of the positive one; of more, of each slide's
// most probable.
std::vector<ReliabilityPoint> reliability_curve(const ScoredSlides& slides);

}  // namespace milgrad
