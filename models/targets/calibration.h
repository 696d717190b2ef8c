#pragma once

#include <span>
#include <vector>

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
};

}  // namespace milgrad
