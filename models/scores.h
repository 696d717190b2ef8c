#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace milgrad {

// What a model says of one bag of tiles. The per-tile arrays are [tiles, outputs], or empty where a model has no such
// thing.
struct Scores {
  std::vector<double> predictions;  // One an output. For classes, they are the probabilities.
  int64_t tiles = 0;
  std::vector<float> attention;  // Raw scores, before the softmax over the tiles.
  std::vector<float> evidence;   // Each tile's term of each logit. With the bias, they sum to it.
  std::vector<float> tile_probability;

  // The output that maps show: the second of two, else the highest.
  int shown_output() const;
  // That output's column of one of the arrays.
  std::vector<float> shown(const std::vector<float>& per_tile) const;
  // That output's evidence less the mean of the others', times the number of tiles. Only differences between logits
  // count.
  std::vector<float> shown_evidence() const;
};

// An ensemble's scores: the mean of each.
Scores mean_scores(std::span<const Scores> members);

}  // namespace milgrad
