#pragma once

#include <cmath>

#include "milgrad/tools/slide/slide.h"

namespace milgrad {

// A small picture of a slide, or of a part of it. Pixel (i, j) covers exactly [i, i + 1) x [j, j + 1) times
// `downsample` at level 0, counted from `origin`.
struct Overview {
  Point to_pixels(double x, double y) const {
    return {std::llround((x - origin.x) / downsample), std::llround((y - origin.y) / downsample)};
  }

  Image image;
  double downsample = 1;
  Point origin;
};

// A rectangle at level 0.
struct SlidePart {
  Point corner, size;
};

// Reads block by block, so a slide without a pyramid needs no more memory than one with.
Overview read_overview(const Slide& slide, double downsample);
Overview read_overview(const Slide& slide, double downsample, const SlidePart& part);

// The overview whose longer side has `side` pixels.
Overview read_thumbnail(const Slide& slide, int side = 1024);

Overview rescaled(const Overview& overview, int side);

// A part of an overview, at another downsample. It is white beyond the overview's right and bottom edges.
Overview cropped(const Overview& overview, double downsample, const SlidePart& part);

}  // namespace milgrad
