#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "milgrad/tools/slide/image.h"

namespace milgrad {

// Given the size that a file's header states. It may throw to refuse that.
using MakeImage = std::function<Image(int64_t width, int64_t height)>;

enum class JpegColours { kRgb, kYCbCr };

// Decodes the tiles of one TIFF level with libjpeg-turbo, at 1 / `shrink` (1, 2, 4 or 8) of their size. Shrinking
// happens inside the inverse DCT, so it saves time. A damaged stream throws; none is patched over.
class JpegDecoder {
 public:
  JpegDecoder(std::span<const uint8_t> shared_tables, JpegColours colours, int shrink);
  ~JpegDecoder();

  // Writes [height, width, 3], the size that the stream must have once shrunk. Unshrunk, it is whole blocks of 8 x 8.
  void decode(std::span<const uint8_t> stream, int width, int height, uint8_t* out);

  // libjpeg reads the last kilobytes of its input slowly, a checked byte at a time. This puts slack after a stream.
  static void pad(std::vector<uint8_t>& stream);

 private:
  friend Image decode_jpeg(std::string_view file, const MakeImage& make);
  struct State;
  std::unique_ptr<State> state_;
};

Image decode_jpeg(std::string_view file, const MakeImage& make);

// A complete stream, YCbCr with 2 x 2 chroma subsampling.
std::vector<uint8_t> encode_jpeg(const Image& image, int quality);

}  // namespace milgrad
