// PNG is written here, not by libpng, so that it can use libdeflate. With zlib, writing a heatmap takes several times
// as long as predicting it.
#include <libdeflate.h>

#include <memory>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/jpeg.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

std::string big_endian(uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16), static_cast<char>(value >> 8),
          static_cast<char>(value)};
}

std::string png_chunk(const char* type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body + big_endian(libdeflate_crc32(0, body.data(), body.size()));
}

std::string encode_png(const Image& image) {
  constexpr uint8_t kUpFilter = 2;  // Each byte less the one above it.
  const size_t row_bytes = size_t{3} * image.width;
  std::vector<uint8_t> filtered(image.height * (1 + row_bytes), kUpFilter);
  const std::vector<uint8_t> zeros(row_bytes);
  for (int y = 0; y < image.height; ++y) {
    const uint8_t *row = image.at(0, y), *above = y == 0 ? zeros.data() : image.at(0, y - 1);
    uint8_t* out = &filtered[y * (1 + row_bytes) + 1];
    for (size_t i = 0; i < row_bytes; ++i) out[i] = row[i] - above[i];
  }
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
      libdeflate_alloc_compressor(1), libdeflate_free_compressor);
  require(compressor != nullptr, "out of memory");
  std::string data(libdeflate_zlib_compress_bound(compressor.get(), filtered.size()), '\0');
  data.resize(libdeflate_zlib_compress(compressor.get(), filtered.data(), filtered.size(), data.data(), data.size()));
  const std::string rgb8{8, 2, 0, 0, 0};
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", big_endian(image.width) + big_endian(image.height) + rgb8) +
         png_chunk("IDAT", data) + png_chunk("IEND", "");
}

}  // namespace

void write_image(const Destination& destination, const Image& image) {
  if (folded(destination.path.extension().string()) == ".png") return write_whole(destination, encode_png(image));
  const std::vector<uint8_t> jpeg = encode_jpeg(image, 90);
  write_whole(destination, std::string(jpeg.begin(), jpeg.end()));
}

}  // namespace milgrad
