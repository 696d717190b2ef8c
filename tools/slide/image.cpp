#include "milgrad/tools/slide/image.h"

#include <stb_easy_font.h>
#include <stb_image.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/whole_file.h"

namespace milgrad {
namespace {

constexpr int kFontScale = 2;
constexpr int64_t kMaxImagePixels = int64_t{8192} * 8192;

// The font indexes its table by character, unchecked.
char* printable(std::string& text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return text.data();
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
  for (int64_t y = std::max<int64_t>(corner.y, 0); y < bottom; ++y) {
    for (int64_t x = std::max<int64_t>(corner.x, 0); x < right; ++x) {
      uint8_t* pixel = at(x, y);
      for (int c = 0; c < 3; ++c) pixel[c] += static_cast<int>(opacity * (colour[c] - pixel[c]));
    }
  }
}

void Image::paste(Point corner, const Image& source) {
  const int64_t left = std::max<int64_t>(corner.x, 0), right = std::min<int64_t>(corner.x + source.width, width);
  const int64_t bottom = std::min<int64_t>(corner.y + source.height, height);
  for (int64_t y = std::max<int64_t>(corner.y, 0); y < bottom && left < right; ++y) {
    std::memcpy(at(left, y), source.at(left - corner.x, y - corner.y), 3 * (right - left));
  }
}

void Image::print(Point corner, std::string text, Rgb colour) {
  struct FontVertex {
    float x, y, z, colour;
  };
  std::vector<std::array<FontVertex, 4>> strokes(16 * text.size());
  strokes.resize(stb_easy_font_print(0, 0, printable(text), nullptr, strokes.data(),
                                     static_cast<int>(strokes.size() * sizeof(strokes[0]))));
  const auto scaled = [](float length) { return std::lround(length * kFontScale); };
  for (const auto& [from, right, to, below] : strokes) {
    fill({corner.x + scaled(from.x), corner.y + scaled(from.y)}, scaled(to.x - from.x), scaled(to.y - from.y), colour);
  }
}

int text_width(std::string text) { return kFontScale * stb_easy_font_width(printable(text)); }

Image read_image(const std::filesystem::path& path) {
  const std::string file = read_whole(path, 4 * kMaxImagePixels);
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const int size = static_cast<int>(file.size());
  Image image;
  require(stbi_info_from_memory(bytes, size, &image.width, &image.height, nullptr) != 0, "{}: not a PNG or JPEG image",
          path.string());
  require(int64_t{image.width} * image.height <= kMaxImagePixels, "{}: {} x {} pixels is over the limit of {}",
          path.string(), image.width, image.height, kMaxImagePixels);
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> pixels(
      stbi_load_from_memory(bytes, size, &image.width, &image.height, nullptr, 3), stbi_image_free);
  if (!pixels) fail("{}: the image is damaged or cut short", path.string());
  image.pixels.assign(pixels.get(), pixels.get() + size_t{3} * image.width * image.height);
  return image;
}

}  // namespace milgrad
