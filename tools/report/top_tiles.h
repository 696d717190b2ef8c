#pragma once

#include <functional>
#include <span>
#include <string>

#include "milgrad/tools/slide/image.h"

namespace milgrad {

struct CaptionedTile {
  Image image;
  std::string caption;
};

// A sheet of the 16 tiles with the highest `scores` and, for contrast, the 8 with the lowest. `tile` gives one by its
// index, and `measure` says what the scores are.
Image top_tiles_sheet(const std::string& title, const std::string& measure, std::span<const float> scores,
                      const std::function<CaptionedTile(int index)>& tile);

}  // namespace milgrad
