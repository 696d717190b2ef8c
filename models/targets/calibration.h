#pragma once

#include <span>
#include <vector>

#include "milgrad/models/scores.h"

namespace milgrad {

// Corrects how sure a network is: its logits are multiplied by `slope` and, of two classes, the second's is raised by
// `shift` (Platt 1999; Guo et al. 2017).
struct Calibration {
  double slope = 1;
  double shift = 0;

  // From the probabilities [rows, classes] that the network gave to rows that it was not trained on.
  static Calibration fit(std::span<const double> probabilities, std::span<const int> labels);

  bool changes_nothing() const { return slope == 1 && shift == 0; }
  std::vector<double> operator()(std::vector<double> probabilities) const;
  // From members that it has calibrated. The mean of calibrated probabilities is too unsure, so it takes the mean of
  // their logits. If it changes nothing, this is mean_scores().
  Scores ensemble(std::span<const Scores> members) const;
};

}  // namespace milgrad
