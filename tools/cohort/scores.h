#pragma once

#include <functional>
#include <span>
#include <vector>

#include "milgrad/tools/cohort/layout.h"

namespace milgrad {

// What a model says of one slide. The per-tile arrays are [tiles, classes], or empty where a model has no such thing.
struct SlideScores {
  std::vector<double> probabilities;
  int64_t tiles = 0;
  std::vector<float> attention;  // Raw scores.
  std::vector<float> evidence;   // Each tile's term of each logit.
  std::vector<float> tile_probability;
  TileLayout layout;

  // Only from a model that reads pixels.
  std::vector<std::string> tile_files;
  const SlideScores* patient = nullptr;       // The scores of all of the patient's tiles.
  std::function<Image(int tile)> tile_image;  // A tile's pixels, for one thread at a time.

  // The class that maps show: the positive one of two, else the most probable.
  int shown_class() const;
  // That class's column of one of the arrays.
  std::vector<float> shown(const std::vector<float>& per_tile) const;
};

// An ensemble's scores: the mean of each, with the first's layout.
SlideScores mean_scores(std::span<const SlideScores> members);

}  // namespace milgrad
