#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace milgrad {

// What a model says of one bag of tiles. The per-tile arrays are [tiles, outputs], or empty where a model has no such
// thing.
struct Scores {
  std::vector<double> predictions;  // The classes' probabilities, or else a single number or risk.
  int64_t tiles = 0;
  std::vector<float> attention;  // Raw scores, before the softmax over the tiles.
  // For classes, each tile's term of each logit: with the bias, they sum to it before calibration. For a single
  // prediction, they sum to its distance from the typical training patient's, in its own unit.
  std::vector<float> evidence;
  std::vector<float> tile_probability;

  // The standard deviation of the shown prediction over an ensemble's members. NaN for a single network.
  double disagreement = NAN;
  // How unlike the training features the bag is, and each of its tiles. The limit of the usual is 1. They are NaN and
  // empty if the model has no summary of those features.
  double unfamiliarity = NAN;
  std::vector<float> tile_unfamiliarity;

  bool unfamiliar() const { return unfamiliarity > 1; }

  // The output that maps show: the second of two, else the highest.
  int shown_output() const;
  // That output's column of one of the arrays.
  std::vector<float> shown(const std::vector<float>& per_tile) const;
  // That output's evidence less the mean of the others', times the number of tiles. Only differences between logits
  // count.
  std::vector<float> shown_evidence() const;
};

// An ensemble's scores: the mean of each, and how far they disagree.
Scores mean_scores(std::span<const Scores> members);

}  // namespace milgrad
