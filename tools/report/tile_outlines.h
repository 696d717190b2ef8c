#pragma once

#include "milgrad/tools/slide/annotation_formats.h"

namespace milgrad {

// One polygon, with its holes, for each patch of squares that share sides. No ring crosses or touches itself.
std::vector<DrawnShape> outline_tiles(std::span<const Point> corners, double extent);

}  // namespace milgrad
