#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace milgrad {

// Pixels [begin, end) of row y.
struct PixelRun {
  int y = 0, begin = 0, end = 0;
};

// The first pixel whose centre is at or past a level-0 position. Shapes own the pixels whose centres they hold.
inline int first_pixel_from(double position, double downsample) {
  return static_cast<int>(std::ceil(position / downsample - 0.5));
}

// A picture of zeros and ones.
struct Mask {
  Mask() = default;
  Mask(int columns, int rows) : width(columns), height(rows), pixels(static_cast<size_t>(columns) * rows) {}

  uint8_t& at(int64_t x, int64_t y) { return pixels[y * width + x]; }
  uint8_t at(int64_t x, int64_t y) const { return pixels[y * width + x]; }
  bool holds(int64_t x, int64_t y) const { return x >= 0 && y >= 0 && x < width && y < height && at(x, y) != 0; }
  void set(PixelRun run, uint8_t value = 1);  // Clipped to the mask.
  void invert();

  int width = 0, height = 0;
  std::vector<uint8_t> pixels;
};

// A connected set of pixels, as runs in reading order.
using Island = std::vector<PixelRun>;
int64_t island_area(const Island& island);

// The islands of ones, connected through corners too.
std::vector<Island> find_islands(const Mask& mask);

// Adds every pixel nearer than `distance` to a set one.
Mask widened(const Mask& mask, double distance);

// Fills the areas of zeros, up to `max_area` pixels, that don't reach the border.
void fill_holes(Mask& mask, double max_area = std::numeric_limits<double>::infinity());

}  // namespace milgrad
