// stb's writer is compiled here, not taken from its library, so that PNG can use libdeflate. With its own compressor,
// writing a heatmap takes several times as long as predicting it.
#include <libdeflate.h>

#include <cstdlib>
#include <memory>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/image.h"
#include "milgrad/tools/slide/text.h"
#include "milgrad/weights/whole_file.h"

// stb frees the result, and takes null for a failure.
static unsigned char* compress_quickly(const unsigned char* bytes, int size, int* compressed_size, int /*quality*/) {
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
      libdeflate_alloc_compressor(1), libdeflate_free_compressor);
  if (!compressor) return nullptr;
  const size_t room = libdeflate_zlib_compress_bound(compressor.get(), size);
  auto* compressed = static_cast<unsigned char*>(std::malloc(room));
  if (compressed != nullptr)
    *compressed_size = libdeflate_zlib_compress(compressor.get(), bytes, size, compressed, room);
  return compressed;
}

#define STBIW_ZLIB_COMPRESS compress_quickly
#define STBIW_CRC32(bytes, size) libdeflate_crc32(0, bytes, size)
#define STBI_WRITE_NO_STDIO
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image_write.h>

namespace milgrad {

void write_image(const std::filesystem::path& path, const Image& image) {
  [[maybe_unused]] static const int filter = stbi_write_force_png_filter = 2;  // "Up", without trying the other four.
  // Encoded in memory because stb's own file writers ignore a full disk.
  std::string file;
  const auto append = [](void* to, void* bytes, int size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(bytes), size);
  };
  const uint8_t* pixels = image.pixels.data();
  const int encoded = plain_name(path.extension().string()) == ".png"
                          ? stbi_write_png_to_func(append, &file, image.width, image.height, 3, pixels, 0)
                          : stbi_write_jpg_to_func(append, &file, image.width, image.height, 3, pixels, 90);
  require(encoded != 0, "{}: cannot encode the image", path.string());
  write_whole(path, file);
}

}  // namespace milgrad
