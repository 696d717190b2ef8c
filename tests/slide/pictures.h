#pragma once

#include <algorithm>
#include <cmath>

#include "milgrad/engine/random.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/tools/slide/image.h"

namespace milgrad {

inline Image noise_image(int width, int height, uint64_t seed = 1) {
  Image image(width, height);
  Random random(seed);
  for (uint8_t& value : image.pixels) value = random.bits();
  return image;
}

inline double mean_difference(const Image& a, const Image& b) {
  require(a.pixels.size() == b.pixels.size(), "the images differ in size");
  double sum = 0;
  for (size_t i = 0; i < a.pixels.size(); ++i) sum += std::abs(a.pixels[i] - b.pixels[i]);
  return sum / a.pixels.size();
}

}  // namespace milgrad
