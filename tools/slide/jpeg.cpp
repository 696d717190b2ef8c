#include "milgrad/tools/slide/jpeg.h"

#include <csetjmp>
#include <cstdio>
#include <cstdlib>

#include <jpeglib.h>  // Needs <cstdio> first.

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

// libjpeg's error handler must not return, and an exception may not cross its frames.
struct JpegErrors : jpeg_error_mgr {
  JpegErrors() : jpeg_error_mgr() {
    jpeg_std_error(this);
    error_exit = [](j_common_ptr codec) {
      auto* errors = static_cast<JpegErrors*>(codec->err);
      errors->format_message(codec, errors->message);
      std::longjmp(errors->resume, 1);
    };
    emit_message = [](j_common_ptr codec, int level) {
      if (level < 0) codec->err->error_exit(codec);  // A warning means corrupt data.
    };
  }

  // `calls` must hold nothing with a destructor.
  template <class Calls>
  void guard(const Calls& calls) {
    if (setjmp(resume) != 0) throw Error(message);
    calls();
  }

  std::jmp_buf resume{};
  char message[JMSG_LENGTH_MAX]{};
};

}  // namespace

struct JpegDecoder::State {
  ~State() { jpeg_destroy_decompress(&codec); }

  JpegErrors errors;
  jpeg_decompress_struct codec{.err = &errors};
  J_COLOR_SPACE colours = JCS_RGB;
  int shrink = 1;
  std::vector<JSAMPROW> rows;
};

JpegDecoder::JpegDecoder(std::span<const uint8_t> shared_tables, bool ycbcr, int shrink)
    : state_(std::make_unique<State>()) {
  state_->colours = ycbcr ? JCS_YCbCr : JCS_RGB;
  state_->shrink = shrink;
  state_->errors.guard([&] {
    jpeg_create_decompress(&state_->codec);
    if (shared_tables.empty()) return;
    jpeg_mem_src(&state_->codec, shared_tables.data(), shared_tables.size());
    jpeg_read_header(&state_->codec, FALSE);
  });
}

JpegDecoder::~JpegDecoder() = default;

void JpegDecoder::decode(std::span<const uint8_t> stream, Image& tile) {
  jpeg_decompress_struct& codec = state_->codec;
  std::vector<JSAMPROW>& rows = state_->rows;
  rows.resize(tile.height);
  for (int y = 0; y < tile.height; ++y) rows[y] = tile.at(0, y);

  state_->errors.guard([&] {
    jpeg_abort_decompress(&codec);  // The last tile may have failed half way.
    jpeg_mem_src(&codec, stream.data(), stream.size());
    jpeg_read_header(&codec, TRUE);
    codec.jpeg_color_space = state_->colours;  // The TIFF tag decides: Aperio's RGB streams look like YCbCr.
    codec.out_color_space = JCS_RGB;
    codec.scale_denom = state_->shrink;
    jpeg_calc_output_dimensions(&codec);
  });
  require(std::cmp_equal(codec.output_width, tile.width) && std::cmp_equal(codec.output_height, tile.height),
          "it has the wrong size, {} x {}", codec.image_width, codec.image_height);
  state_->errors.guard([&] {
    jpeg_start_decompress(&codec);
    while (codec.output_scanline < codec.output_height) {
      jpeg_read_scanlines(&codec, &rows[codec.output_scanline], codec.output_height - codec.output_scanline);
    }
  });
}

std::vector<uint8_t> encode_jpeg(const Image& image, int quality) {
  struct Encoder {
    ~Encoder() {
      jpeg_destroy_compress(&codec);
      std::free(bytes);
    }
    JpegErrors errors;
    jpeg_compress_struct codec{.err = &errors};
    unsigned char* bytes = nullptr;
    unsigned long size = 0;
  } encoder;
  jpeg_compress_struct& codec = encoder.codec;
  encoder.errors.guard([&] {
    jpeg_create_compress(&codec);
    jpeg_mem_dest(&codec, &encoder.bytes, &encoder.size);
    codec.image_width = image.width;
    codec.image_height = image.height;
    codec.input_components = 3;
    codec.in_color_space = JCS_RGB;
    jpeg_set_defaults(&codec);
    jpeg_set_quality(&codec, quality, TRUE);
    jpeg_start_compress(&codec, TRUE);
    for (int y = 0; y < image.height; ++y) {
      auto* row = const_cast<uint8_t*>(image.at(0, y));
      jpeg_write_scanlines(&codec, &row, 1);
    }
    jpeg_finish_compress(&codec);
  });
  return {encoder.bytes, encoder.bytes + encoder.size};
}

}  // namespace milgrad
