#pragma once

#include "milgrad/tools/inference/slide_scores.h"

namespace milgrad {

// A sheet of the 16 tiles with the highest attention and, for contrast, the 8 with the lowest. A model without
// attention ranks by the tiles' probabilities. `class_name` is that of the shown class.
Image top_tiles_sheet(const SlideScores& patient, const std::string& class_name);

}  // namespace milgrad
