#pragma once

#include <functional>
#include <span>
#include <vector>

#include "milgrad/tools/features/layout.h"

namespace milgrad {

// What a model says of one slide. The per-tile arrays are [tiles, classes], or empty where a model has no such thing.
struct SlideScores {
  std::vector<double> probabilities;
  int64_t tiles = 0;
  std::vector<float> attention;  // Raw scores.
  std::vector<float> evidence;   // Each tile's term of each logit.
  std::vector<float> tile_probability;
  TileLayout layout;
  // Whether the tile probabilities were learnt from outlines. If not, a slide that is called negative has no regions.
  bool learnt_from_outlines = false;
  std::string unchecked;  // What could not be checked about the input, as a sentence. Empty if there is nothing.

  // Only from a model that reads pixels.
  std::vector<std::string> tile_files;
  std::string patient_id;                     // Empty if unknown.
  const SlideScores* patient = nullptr;       // The scores of all of the patient's tiles.
  std::function<Image(int tile)> tile_image;  // A tile's pixels, for one thread at a time.

  // The class that maps show: the positive one of two, else the most probable.
  int shown_class() const;
  // That class's column of one of the arrays.
  std::vector<float> shown(const std::vector<float>& per_tile) const;
  // That class's evidence against the mean of the others', times the number of tiles. Only differences between logits
  // count.
  std::vector<float> shown_evidence() const;
};

// An ensemble's scores: the mean of each, with the first's layout.
SlideScores mean_scores(std::span<const SlideScores> members);

}  // namespace milgrad
