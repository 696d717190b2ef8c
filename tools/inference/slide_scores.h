#pragma once

#include <functional>

#include "milgrad/models/scores.h"
#include "milgrad/tools/features/layout.h"

namespace milgrad {

// A model's scores, with what is needed to show them on their slide.
struct SlideScores : Scores {
  TileLayout layout;
  // Whether the tile probabilities were learnt from outlines. If not, a slide that is called negative has no regions.
  bool learnt_from_outlines = false;
  std::string unchecked;  // What could not be checked about the input, as a sentence. Empty if there is nothing.

  std::string patient_id;  // Empty if unknown.

  // Only from a model that reads pixels.
  std::vector<std::string> tile_files;
  const SlideScores* patient = nullptr;       // The scores of all of the patient's tiles.
  std::function<Image(int tile)> tile_image;  // A tile's pixels, for one thread at a time.
};

}  // namespace milgrad
