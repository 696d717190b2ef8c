#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "milgrad/weights/files/whole_file.h"

namespace milgrad {

using Rgb = std::array<uint8_t, 3>;
inline constexpr Rgb kWhite{255, 255, 255};

// A pixel's position. Positions on a slide are at level 0 unless they say otherwise.
struct Point {
  int64_t x = 0, y = 0;
  bool operator==(const Point&) const = default;
};

// 8-bit RGB pixels, [height, width, 3].
struct Image {
  Image() = default;
  Image(int columns, int rows, Rgb colour = kWhite);

  uint8_t* at(int64_t x, int64_t y) { return pixels.data() + 3 * (y * width + x); }
  const uint8_t* at(int64_t x, int64_t y) const { return pixels.data() + 3 * (y * width + x); }

  // Drawing is clipped to the image.
  void fill(Point corner, int64_t columns, int64_t rows, Rgb colour, float opacity = 1);
  void paste(Point corner, const Image& source);
  void print(Point corner, std::string text, Rgb colour);  // One line, 16 pixels high. Non-ASCII bytes show as '?'.

  int width = 0, height = 0;
  std::vector<uint8_t> pixels;
};

int text_width(std::string text);
void fill_pixels(uint8_t* pixels, int64_t count, Rgb colour);

// PNG or JPEG. The writer goes by the extension.
Image read_image(const std::filesystem::path& path);
void write_image(const Destination& destination, const Image& image);

}  // namespace milgrad
