// PNG is read by stb_image, once we have checked what it doesn't. It is written here with libdeflate: with zlib,
// writing a heatmap takes several times as long as predicting it.
#include "milgrad/tools/slide/png.h"

#include <libdeflate.h>

#include <algorithm>
#include <memory>

// Only the PNG reader, and private to this file, so that a program can link milgrad beside its own stb_image.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_PNG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#include <stb_image.h>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

// A chunk is the length of its data, its type, its data, and a CRC of the type and the data.
constexpr size_t kPngFieldBytes = 4;
constexpr size_t kPngHeaderBytes = 13;

std::string big_endian(uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16), static_cast<char>(value >> 8),
          static_cast<char>(value)};
}

uint32_t from_big_endian(std::string_view bytes) {
  uint32_t value = 0;
  for (const char byte : bytes.substr(0, kPngFieldBytes)) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

std::string png_chunk(std::string_view type, std::string_view data) {
  const std::string body = std::string(type).append(data);
  return big_endian(data.size()) + body + big_endian(libdeflate_crc32(0, body.data(), body.size()));
}

std::string png_file(std::string_view header, std::string_view palette, std::string_view compressed) {
  std::string file(kPngSignature);
  file += png_chunk("IHDR", header);
  if (!palette.empty()) file += png_chunk("PLTE", palette);
  file += png_chunk("IDAT", compressed);
  file += png_chunk("IEND", "");
  return file;
}

// libdeflate's levels of compression.
constexpr int kStoredLevel = 0;
constexpr int kFastestLevel = 1;

std::string zlib_stream(std::string_view bytes, int level) {
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
      libdeflate_alloc_compressor(level), libdeflate_free_compressor);
  require(compressor != nullptr, "out of memory");
  std::string stream(libdeflate_zlib_compress_bound(compressor.get(), bytes.size()), '\0');
  stream.resize(libdeflate_zlib_compress(compressor.get(), bytes.data(), bytes.size(), stream.data(), stream.size()));
  return stream;
}

// What the pixels depend on. The other chunks hold text, colour profiles and transparency.
struct PngParts {
  std::string_view header;
  std::string_view palette;
  std::string compressed;

  int64_t width() const { return from_big_endian(header); }
  int64_t height() const { return from_big_endian(header.substr(kPngFieldBytes)); }
};

// stb_image checks no CRC, so a flipped bit would give it wrong pixels and no error.
PngParts checked_png_parts(std::string_view file) {
  constexpr size_t kFrameBytes = 3 * kPngFieldBytes;
  require(file.starts_with(kPngSignature), "its signature is damaged");
  PngParts parts;
  std::string_view rest = file.substr(kPngSignature.size());
  while (!rest.empty()) {
    const size_t length = from_big_endian(rest);
    require(rest.size() >= kFrameBytes + length, "it is cut short");
    const std::string_view body = rest.substr(kPngFieldBytes, kPngFieldBytes + length);
    const std::string_view type = body.substr(0, kPngFieldBytes);
    const std::string_view data = body.substr(kPngFieldBytes);
    const uint32_t crc = from_big_endian(rest.substr(kPngFieldBytes + body.size()));
    rest.remove_prefix(kFrameBytes + length);

    const bool optional = type[0] >= 'a' && type[0] <= 'z';
    if (optional) continue;
    if (type == "IEND") break;
    require(crc == libdeflate_crc32(0, body.data(), body.size()), "a chunk fails its checksum");
    if (type == "IHDR") {
      parts.header = data;
    } else if (type == "PLTE") {
      parts.palette = data;
    } else {
      require(type == "IDAT", "it has an unknown chunk");
      parts.compressed += data;
    }
  }
  require(parts.header.size() == kPngHeaderBytes && parts.width() > 0 && parts.height() > 0, "it has no size");
  return parts;
}

// stb_image's own inflater skips zlib's checksum, and takes any amount of memory for a stream that runs on. So
// the stream is inflated here, and handed on as blocks that are merely stored.
std::string inflated_png_stream(const PngParts& parts) {
  constexpr size_t kMostBytesAPixel = 8;     // RGBA in 16 bits.
  constexpr size_t kMostExtraBytesARow = 8;  // Each pass of an interlaced image has a filter byte and padding.
  const size_t most = parts.height() * (parts.width() * kMostBytesAPixel + kMostExtraBytesARow);
  const auto rows = std::make_unique_for_overwrite<char[]>(most);
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  require(inflater != nullptr, "out of memory");
  size_t size = 0;
  const libdeflate_result result = libdeflate_zlib_decompress(inflater.get(), parts.compressed.data(),
                                                              parts.compressed.size(), rows.get(), most, &size);
  require(result == LIBDEFLATE_SUCCESS, "its pixels can't be inflated");
  return zlib_stream({rows.get(), size}, kStoredLevel);
}

// An index beyond the palette is black. stb_image would give it whatever was on its stack.
std::string full_palette(std::string_view palette) {
  constexpr size_t kFullPaletteBytes = size_t{256} * 3;
  std::string full(palette);
  if (!full.empty()) full.resize(kFullPaletteBytes);
  return full;
}

}  // namespace

Image decode_png(std::string_view file, const MakeImage& make) {
  constexpr int kChannels = 3;
  const PngParts parts = checked_png_parts(file);
  Image image = make(parts.width(), parts.height());
  const std::string plain = png_file(parts.header, full_palette(parts.palette), inflated_png_stream(parts));
  int width = 0;
  int height = 0;
  const std::unique_ptr<uint8_t, decltype(&stbi_image_free)> pixels(
      stbi_load_from_memory(reinterpret_cast<const uint8_t*>(plain.data()), static_cast<int>(plain.size()), &width,
                            &height, nullptr, kChannels),
      stbi_image_free);
  require(pixels != nullptr && width == image.width && height == image.height, "its pixels can't be decoded");
  std::copy_n(pixels.get(), image.pixels.size(), image.pixels.data());
  return image;
}

std::string encode_png(const Image& image) {
  constexpr char kUpFilter = 2;  // Each byte less the one above it.
  const size_t row_bytes = size_t{3} * image.width;
  std::string filtered(image.height * (1 + row_bytes), kUpFilter);
  const std::vector<uint8_t> zeros(row_bytes);
  for (int y = 0; y < image.height; ++y) {
    const uint8_t* row = image.at(0, y);
    const uint8_t* above = y == 0 ? zeros.data() : image.at(0, y - 1);
    char* out = &filtered[y * (1 + row_bytes) + 1];
    for (size_t i = 0; i < row_bytes; ++i) out[i] = static_cast<char>(row[i] - above[i]);
  }
  const std::string rgb_in_8_bits{8, 2, 0, 0, 0};  // Depth, colour type, compression, filtering and interlacing.
  const std::string header = big_endian(image.width) + big_endian(image.height) + rgb_in_8_bits;
  return png_file(header, /*palette=*/"", zlib_stream(filtered, kFastestLevel));
}

}  // namespace milgrad
