#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/jpeg.h"
#include "milgrad/tools/slide/png.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

constexpr int64_t kMaxImagePixels = int64_t{8192} * 8192;
constexpr int64_t kMaxImageFileBytes = 4 * kMaxImagePixels;

}  // namespace

Image read_image(const std::filesystem::path& path) {
  const std::string file = read_whole(path, kMaxImageFileBytes);
  const bool is_png = file.starts_with("\x89PNG");
  require(is_png || file.starts_with("\xff\xd8"), "{}: not a PNG or JPEG image", path.string());
  std::string fault = "the image is damaged or cut short";
  const auto make = [&](int64_t width, int64_t height) {
    if (std::max(width, height) <= kMaxImagePixels && width * height <= kMaxImagePixels) return Image(width, height);
    fault = fmt::format("{} x {} pixels is over the limit of {}", width, height, kMaxImagePixels);
    throw Error(fault);
  };
  try {
    return is_png ? decode_png(file, make) : decode_jpeg(file, make);
  } catch (const Error&) {
    fail("{}: {}", path.string(), fault);
  }
}

}  // namespace milgrad
