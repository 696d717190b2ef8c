#include "milgrad/tools/slide/jpeg.h"

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include <jpeglib.h>  // Needs <cstdio> first.

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/resample.h"

namespace milgrad {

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

struct JpegDecoder::State {
  ~State() { jpeg_destroy_decompress(&codec); }

  void read_pixels(uint8_t* out) {
    rows.resize(codec.output_height);
    for (size_t y = 0; y < rows.size(); ++y) rows[y] = out + 3 * y * codec.output_width;
    while (codec.output_scanline < codec.output_height) {
      jpeg_read_scanlines(&codec, &rows[codec.output_scanline], codec.output_height - codec.output_scanline);
    }
  }

  // libjpeg interleaves an RGB stream a byte at a time, so take its planes instead, one row of blocks a call.
  void read_planes(uint8_t* out) {
    const int height = DCTSIZE / shrink;
    const size_t size = static_cast<size_t>(height) * codec.output_width;
    planes.resize(3 * size);
    rows.resize(size_t{3} * height);
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = &planes[i * codec.output_width];
    JSAMPARRAY channels[] = {&rows[0], &rows[height], &rows[2 * height]};
    for (size_t y = 0; y < codec.output_height; y += height) {
      jpeg_read_raw_data(&codec, channels, height);
      interleave(&planes[0], &planes[size], &planes[2 * size], size, out);
      out += 3 * size;
    }
  }

  JpegErrors errors;
  jpeg_decompress_struct codec{.err = &errors};
  J_COLOR_SPACE colours = JCS_RGB;
  int shrink = 1;
  std::vector<JSAMPROW> rows;
  std::vector<uint8_t> planes;
};

JpegDecoder::JpegDecoder(std::span<const uint8_t> shared_tables, JpegColours colours, int shrink)
    : state_(std::make_unique<State>()) {
  state_->colours = colours == JpegColours::kYCbCr ? JCS_YCbCr : JCS_RGB;
  state_->shrink = shrink;
  state_->errors.guard([&] {
    jpeg_create_decompress(&state_->codec);
    if (shared_tables.empty()) return;
    jpeg_mem_src(&state_->codec, shared_tables.data(), shared_tables.size());
    jpeg_read_header(&state_->codec, /*require_image=*/FALSE);
  });
}

JpegDecoder::~JpegDecoder() = default;

void JpegDecoder::pad(std::vector<uint8_t>& stream) {
  // One that was cut short must not read on into the slack.
  if (stream.size() < 2 || stream.end()[-2] != 0xff || stream.back() != JPEG_EOI) return;
  constexpr size_t kMostBytesABlock = size_t{8} * DCTSIZE2;  // What its fast Huffman decoder allows for.
  stream.resize(stream.size() + D_MAX_BLOCKS_IN_MCU * kMostBytesABlock);
}

void JpegDecoder::decode(std::span<const uint8_t> stream, int width, int height, uint8_t* out) {
  jpeg_decompress_struct& codec = state_->codec;
  state_->errors.guard([&] {
    jpeg_abort_decompress(&codec);  // The last tile may have failed half way.
    jpeg_mem_src(&codec, stream.data(), stream.size());
    jpeg_read_header(&codec, /*require_image=*/TRUE);
    codec.jpeg_color_space = state_->colours;  // The TIFF tag decides: Aperio's RGB streams look like YCbCr.
    codec.out_color_space = JCS_RGB;
    codec.scale_denom = state_->shrink;
  });
  require(std::cmp_equal(codec.image_width, width * state_->shrink) &&
              std::cmp_equal(codec.image_height, height * state_->shrink) && codec.num_components == 3,
          "it has the wrong size, {} x {} x {}", codec.image_width, codec.image_height, codec.num_components);
  const bool planar = state_->colours == JCS_RGB && codec.max_h_samp_factor == 1 && codec.max_v_samp_factor == 1;
  codec.raw_data_out = planar ? TRUE : FALSE;
  state_->errors.guard([&] {
    jpeg_start_decompress(&codec);
    if (planar) {
      state_->read_planes(out);
    } else {
      state_->read_pixels(out);
    }
  });
}

Image decode_jpeg(std::string_view file, const MakeImage& make) {
  JpegDecoder::State state;
  state.errors.guard([&] {
    jpeg_create_decompress(&state.codec);
    jpeg_mem_src(&state.codec, reinterpret_cast<const uint8_t*>(file.data()), file.size());
    jpeg_read_header(&state.codec, /*require_image=*/TRUE);
  });
  Image image = make(state.codec.image_width, state.codec.image_height);
  state.codec.out_color_space = JCS_RGB;
  state.errors.guard([&] {
    jpeg_start_decompress(&state.codec);
    state.read_pixels(image.pixels.data());
  });
  return image;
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
    jpeg_set_quality(&codec, quality, /*force_baseline=*/TRUE);
    jpeg_start_compress(&codec, /*write_all_tables=*/TRUE);
    for (int y = 0; y < image.height; ++y) {
      auto* row = const_cast<uint8_t*>(image.at(0, y));
      jpeg_write_scanlines(&codec, &row, 1);
    }
    jpeg_finish_compress(&codec);
  });
  return {encoder.bytes, encoder.bytes + encoder.size};
}

}  // namespace milgrad
