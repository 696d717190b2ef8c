#include <png.h>

#include <cstring>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/jpeg.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

constexpr int64_t kMaxImagePixels = int64_t{8192} * 8192;

// Gives the stored samples as 8-bit RGB: alpha is dropped, and gamma is not applied.
class PngReader {
 public:
  explicit PngReader(std::string_view file) : rest_(file) {
    require(info_ != nullptr, "out of memory");
    png_set_read_fn(png_, &rest_, [](png_structp png, png_bytep out, size_t size) {
      auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
      if (size > rest.size()) png_error(png, "");
      std::memcpy(out, rest.data(), size);
      rest.remove_prefix(size);
    });
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Image read(const MakeImage& make) {
    guard([&] { png_read_info(png_, info_); });
    Image image = make(png_get_image_width(png_, info_), png_get_image_height(png_, info_));
    std::vector<png_bytep> rows(image.height);
    for (int y = 0; y < image.height; ++y) rows[y] = image.at(0, y);
    guard([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      png_read_image(png_, rows.data());
    });
    return image;
  }

 private:
  // libpng jumps back here on an error, so `calls` must hold nothing with a destructor.
  template <class Calls>
  void guard(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) throw Error("damaged");
    calls();
  }

  std::string_view rest_;
  png_structp png_ = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp png, const char*) { png_longjmp(png, 1); },
      [](png_structp, const char*) {});
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

Image read_image(const std::filesystem::path& path) {
  const std::string file = read_whole(path, 4 * kMaxImagePixels);
  const bool is_png = file.starts_with("\x89PNG");
  require(is_png || file.starts_with("\xff\xd8"), "{}: not a PNG or JPEG image", path.string());
  std::string fault = "the image is damaged or cut short";
  const auto make = [&](int64_t width, int64_t height) {
    if (width * height <= kMaxImagePixels) return Image(width, height);
    fault = fmt::format("{} x {} pixels is over the limit of {}", width, height, kMaxImagePixels);
    throw Error(fault);
  };
  try {
    return is_png ? PngReader(file).read(make) : decode_jpeg(file, make);
  } catch (const Error&) {
    fail("{}: {}", path.string(), fault);
  }
}

}  // namespace milgrad
