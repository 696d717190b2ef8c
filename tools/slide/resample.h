#pragma once

#include <vector>

#include "milgrad/tools/slide/image.h"

namespace milgrad {

// How one axis is resampled. Output pixel i is the mean of the source over a span of `scale` pixels that starts at
// `offset + i * scale`. When enlarging, the span stays one pixel wide, which is linear interpolation.
struct AxisFilter {
  AxisFilter(int source_size, int output_size, double scale, double offset = 0);
  AxisFilter(int source_size, int output_size)
      : AxisFilter(source_size, output_size, 1.0 * source_size / output_size) {}

  int taps = 1;
  std::vector<int> first;      // [output size]: the first source pixel
  std::vector<float> weights;  // [output size, taps]
};

// Writes [rows' output size, columns' output size, 3] to `out`.
void resample(const Image& source, const AxisFilter& columns, const AxisFilter& rows, uint8_t* out);

Image resized(const Image& source, int width, int height);

// Three planes of `count` values to [count, 3].
void interleave(const uint8_t* red, const uint8_t* green, const uint8_t* blue, size_t count, uint8_t* out);

}  // namespace milgrad
