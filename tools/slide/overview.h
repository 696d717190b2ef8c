#pragma once

#include <cmath>

#include "milgrad/tools/slide/slide.h"

namespace milgrad {

// A small picture of a whole slide. Pixel (i, j) covers exactly [i, i + 1) x [j, j + 1) times `downsample` at level 0.
struct Overview {
  Point to_pixels(double x, double y) const { return {std::llround(x / downsample), std::llround(y / downsample)}; }

  Image image;
  double downsample = 1;
};

// Reads block by block, so a slide without a pyramid needs no more memory than one with.
Overview read_overview(const Slide& slide, double downsample);

// The overview whose longer side has `side` pixels.
Overview read_thumbnail(const Slide& slide, int side = 1024);

Overview rescaled(const Overview& overview, int side);

}  // namespace milgrad
