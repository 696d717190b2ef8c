#include <libdeflate.h>

#include "milgrad/tests/slide/pictures.h"

namespace milgrad {
namespace {

using namespace std::string_literals;

// PNG files put together byte by byte, from the format's specification.
class Png : public testing::Test {
 protected:
  enum ColourType : char { kGrey = 0, kRgb = 2, kPalette = 3, kGreyAlpha = 4, kRgba = 6 };

  struct Parts {
    uint32_t width = 2, height = 1;
    char bits = 8;
    ColourType colours = kRgb;
    bool interlaced = false;
    std::string other_chunks;
    std::string rows = "\0abcdef"s;  // Each starts with the number of its filter.
  };

  static std::string number(uint32_t value) {
    std::string bytes;
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(value >> shift);
    return bytes;
  }

  static std::string chunk(const std::string& type, const std::string& data) {
    const std::string body = type + data;
    return number(data.size()) + body + number(libdeflate_crc32(0, body.data(), body.size()));
  }

  // A zlib stream of one stored block, of under 256 bytes.
  static std::string zlib(const std::string& bytes) {
    const auto size = static_cast<char>(bytes.size());
    const std::string start{'\x78', '\x01', '\x01', size, '\0', static_cast<char>(~size), '\xff'};
    return start + bytes + number(libdeflate_adler32(1, bytes.data(), bytes.size()));
  }

  static std::string before_pixels(const Parts& parts) {
    const std::string kind{parts.bits, parts.colours, 0, 0, static_cast<char>(parts.interlaced)};
    return "\x89PNG\r\n\x1a\n" + chunk("IHDR", number(parts.width) + number(parts.height) + kind) + parts.other_chunks;
  }

  static std::string file(const Parts& parts) {
    return before_pixels(parts) + chunk("IDAT", zlib(parts.rows)) + chunk("IEND", "");
  }

  std::string pixels(const std::string& content) const {
    const Image image = read_image(folder_.write("tile.png", content));
    return {image.pixels.begin(), image.pixels.end()};
  }

 private:
  ScratchFolder folder_;
};

TEST_F(Png, EveryKindBecomesRgbInEightBits) {
  EXPECT_EQ(pixels(file({})), "abcdef");
  EXPECT_EQ(pixels(file({.colours = kRgba, .rows = "\0abc\0def\x80"s})), "abcdef");
  EXPECT_EQ(pixels(file({.colours = kGrey, .rows = "\0ab"s})), "aaabbb");
  EXPECT_EQ(pixels(file({.colours = kGreyAlpha, .rows = "\0a_b_"s})), "aaabbb");
  EXPECT_EQ(pixels(file({.bits = 16, .rows = "\0a_b_c_d_e_f_"s})), "abcdef");
  EXPECT_EQ(pixels(file({.bits = 1, .colours = kGrey, .rows = "\0\x40"s})), "\0\0\0\xff\xff\xff"s);
  EXPECT_EQ(pixels(file({.height = 2, .interlaced = true, .rows = "\0abc\0def\0ghijkl"s})), "abcdefghijkl");
  EXPECT_EQ(pixels(file({.other_chunks = chunk("gAMA", number(100'000))})), "abcdef");
}

TEST_F(Png, AnIndexBeyondThePaletteIsBlack) {
  const std::string palette = chunk("PLTE", "abcdef") + chunk("tRNS", "\0"s);
  EXPECT_EQ(pixels(file({.width = 3, .colours = kPalette, .other_chunks = palette, .rows = "\0\1\0\2"s})),
            "defabc\0\0\0"s);
}

TEST_F(Png, JoinsItsChunksOfPixels) {
  const std::string stream = zlib(Parts().rows);
  EXPECT_EQ(pixels(before_pixels({}) + chunk("IDAT", stream.substr(0, 9)) + chunk("IDAT", stream.substr(9))), "abcdef");
}

TEST_F(Png, RefusesEveryFlippedBitAndEveryCutBeforeItsEnd) {
  const std::string whole = file({});
  for (size_t place = 0; place < whole.size() - chunk("IEND", "").size(); ++place) {
    EXPECT_FAILS(pixels(whole.substr(0, place)), "tile.png: ") << place;
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = whole;
      damaged[place] = static_cast<char>(damaged[place] ^ 1 << bit);
      EXPECT_FAILS(pixels(damaged), "tile.png: ") << place << ", bit " << bit;
    }
  }
}

TEST_F(Png, RefusesWrongPixelsUnderARightCrc) {
  std::string stream = zlib(Parts().rows);
  stream[stream.find('c')] = 'C';
  EXPECT_FAILS(pixels(before_pixels({}) + chunk("IDAT", stream)), "the image is damaged");
  EXPECT_FAILS(pixels(file({.rows = "\0abc"s})), "the image is damaged");
  EXPECT_FAILS(pixels(file({.rows = std::string(200, '\0')})), "the image is damaged");
  EXPECT_FAILS(pixels(file({.colours = kPalette, .rows = "\0\0\0"s})), "the image is damaged");
  EXPECT_FAILS(pixels(file({.width = 0})), "the image is damaged");
}

TEST_F(Png, RefusesTooManyPixelsBeforeReadingThem) {
  EXPECT_FAILS(pixels(file({.width = 8193, .height = 8192})), "8193 x 8192 pixels is over the limit");
  EXPECT_FAILS(pixels(file({.width = UINT32_MAX, .height = UINT32_MAX})), "over the limit");
}

}  // namespace
}  // namespace milgrad
