#include "milgrad/tools/slide/image.h"

#include <cairo.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

namespace milgrad {
namespace {

constexpr int kLineHeight = 20, kBaseline = 14, kFontSize = 17;

using Pen = std::unique_ptr<cairo_t, decltype(&cairo_destroy)>;

// Draws a line of text as coverage, a byte a pixel. Cairo's built-in font needs no font files, and has only ASCII.
Pen write_line(std::string text, int width) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  cairo_surface_t* surface = cairo_image_surface_create(CAIRO_FORMAT_A8, width, kLineHeight);
  Pen pen(cairo_create(surface), cairo_destroy);
  cairo_surface_destroy(surface);
  cairo_select_font_face(pen.get(), "@cairo:", CAIRO_FONT_SLANT_NORMAL, CAIRO_FONT_WEIGHT_NORMAL);
  cairo_set_font_size(pen.get(), kFontSize);
  cairo_move_to(pen.get(), 0, kBaseline);
  cairo_show_text(pen.get(), text.c_str());
  cairo_surface_flush(surface);
  return pen;
}

}  // namespace

void fill_pixels(uint8_t* pixels, int64_t count, Rgb colour) {
  if (count <= 0) return;
  std::memcpy(pixels, colour.data(), 3);
  for (int64_t done = 1; done < count; done *= 2) {
    std::memcpy(pixels + 3 * done, pixels, 3 * std::min(done, count - done));
  }
}

Image::Image(int columns, int rows, Rgb colour) : width(columns), height(rows), pixels(size_t{3} * columns * rows) {
  fill_pixels(pixels.data(), int64_t{columns} * rows, colour);
}

void Image::fill(Point corner, int64_t columns, int64_t rows, Rgb colour, float opacity) {
  const int64_t right = std::min<int64_t>(corner.x + columns, width);
  const int64_t bottom = std::min<int64_t>(corner.y + rows, height);
  const int64_t left = std::max<int64_t>(corner.x, 0);
  const int64_t top = std::max<int64_t>(corner.y, 0);
  for (int64_t y = top; y < bottom && left < right; ++y) {
    if (opacity == 1 && y > top) {
      std::memcpy(at(left, y), at(left, top), 3 * (right - left));
      continue;
    }
    for (int64_t x = left; x < right; ++x) {
      uint8_t* pixel = at(x, y);
      for (int c = 0; c < 3; ++c) pixel[c] += static_cast<int>(opacity * (colour[c] - pixel[c]));
    }
  }
}

void Image::paste(Point corner, const Image& source) {
  const int64_t left = std::max<int64_t>(corner.x, 0);
  const int64_t right = std::min<int64_t>(corner.x + source.width, width);
  const int64_t bottom = std::min<int64_t>(corner.y + source.height, height);
  for (int64_t y = std::max<int64_t>(corner.y, 0); y < bottom && left < right; ++y) {
    std::memcpy(at(left, y), source.at(left - corner.x, y - corner.y), 3 * (right - left));
  }
}

void Image::print(Point corner, std::string text, Rgb colour) {
  const int columns = std::min(text_width(text) + 1, width);
  const Pen pen = write_line(std::move(text), columns);
  cairo_surface_t* surface = cairo_get_target(pen.get());
  const uint8_t* coverage = cairo_image_surface_get_data(surface);
  if (coverage == nullptr) return;
  const int64_t stride = cairo_image_surface_get_stride(surface);
  for (int y = 0; y < kLineHeight; ++y) {
    for (int x = 0; x < columns; ++x)
      fill({corner.x + x, corner.y + y}, 1, 1, colour, coverage[y * stride + x] / 255.F);
  }
}

int text_width(std::string text) {
  double end = 0;
  cairo_get_current_point(write_line(std::move(text), 1).get(), &end, nullptr);
  return std::ceil(end);
}

}  // namespace milgrad
