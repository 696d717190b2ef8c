#include "milgrad/tests/slide/pictures.h"
#include "milgrad/tools/slide/overview.h"
#include "milgrad/tools/slide/synthetic.h"
#include "milgrad/tools/slide/tiles.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

std::vector<Point> every_tile(const Slide& slide, const Tiling& tiling) {
  return tile_grid(slide.width(), slide.height(), tiling.extent, [](Point) { return true; });
}

// The largest mean difference of a tile between the direct path and OpenSlide.
double distance_from_openslide(const std::filesystem::path& path, double mpp, std::vector<Point> corners = {}) {
  const Slide slide(path, {.missing_mpp = 0.5}), oracle(path, {.missing_mpp = 0.5, .direct = false});
  const Tiling tiling = tiling_at_mpp(slide, mpp, 200);
  TileReader reader(slide, tiling), expected(oracle, tiling);
  if (corners.empty()) corners = every_tile(slide, tiling);
  double worst = 0;
  for (const Point& corner : corners)
    worst = std::max(worst, mean_difference(reader.read(corner), expected.read(corner)));
  EXPECT_GT(reader.decoded_tiles(), 0);
  EXPECT_EQ(expected.decoded_tiles(), 0);
  return worst;
}

class GeneratedSlide : public testing::Test {
 protected:
  std::filesystem::path generate(PyramidOptions file) const {
    write_synthetic_slide(path, {.tissue_tiles = 12, .tumor_share = 0.3, .file = file});
    return path;
  }

  ScratchFolder folder;
  std::filesystem::path path = folder / "slide.tiff";
};

TEST_F(GeneratedSlide, DirectPixelsAreOpenSlides) {
  generate({.width = 1408, .height = 1280, .mpp = 0.5, .tile_size = 240});
  EXPECT_EQ(distance_from_openslide(path, 0.5), 0);
  EXPECT_EQ(distance_from_openslide(path, 0.5, {{-70, 600}, {613, 477}, {1400, 1279}, {9000, 9000}}), 0);
  EXPECT_EQ(distance_from_openslide(path, 2), 0);
  EXPECT_EQ(distance_from_openslide(path, 0.7), 0);
  EXPECT_LT(distance_from_openslide(path, 1), 1);  // Halved inside the decoder, before rounding.
}

TEST(RealSlides, DirectPixelsAreOpenSlides) {
  SKIP_WITHOUT_TEST_DATA();
  for (const char* name : {"slides/CMU-1-Small-Region.svs", "slides/CMU-1-Small-Region.jpeg.tiff"}) {
    EXPECT_EQ(distance_from_openslide(test_data() / name, 0.5), 0) << name;
  }
  EXPECT_EQ(distance_from_openslide(test_data() / "pcam-slides/slides/train_041.svs", 0.972), 0);
}

// Where colour is stored at half size, halving returns it as stored, while OpenSlide first enlarges and so blurs it.
// Only the brightness can agree there.
TEST(RealSlides, HalvingInTheDecoderAveragesOpenSlidesPixels) {
  SKIP_WITHOUT_TEST_DATA();
  EXPECT_LT(distance_from_openslide(test_data() / "slides/CMU-1-Small-Region.svs", 1), 1);
  const auto brightness = [](bool direct) {
    const Slide slide(test_data() / "slides/CMU-1-Small-Region.jpeg.tiff", {.missing_mpp = 0.5, .direct = direct});
    Image tile = TileReader(slide, tiling_at_mpp(slide, 1, 256)).read({900, 1800});
    for (size_t i = 0; i < tile.pixels.size(); i += 3) {
      uint8_t* pixel = &tile.pixels[i];
      std::fill_n(pixel, 3, std::lround(0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2]));
    }
    return tile;
  };
  EXPECT_LT(mean_difference(brightness(true), brightness(false)), 1);
}

TEST(RealSlides, AbsurdResolutionCountsAsMissing) {
  SKIP_WITHOUT_TEST_DATA();
  EXPECT_DOUBLE_EQ(Slide(test_data() / "slides/CMU-1-Small-Region.svs").mpp(), 0.499);
  EXPECT_FAILS(Slide(test_data() / "slides/CMU-1-Small-Region.jpeg.tiff").mpp(), "--slide-mpp");
}

TEST_F(GeneratedSlide, GivenScaleFillsInOrOverrides) {
  generate({.mpp = 0.25});
  EXPECT_DOUBLE_EQ(Slide(path, {.missing_mpp = 1}).mpp(), 0.25);
  EXPECT_EQ(Slide(path, {.override_mpp = 1}).mpp(), 1);
  EXPECT_FAILS(Slide(path, {.missing_mpp = 72}), "from 0.1 to 50");
  generate({});
  EXPECT_FAILS(tiling_at_level(Slide(path), 0, 256), "--slide-mpp");
  EXPECT_EQ(Slide(path, {.missing_mpp = 1}).mpp(), 1);
}

TEST_F(GeneratedSlide, TilingPicksTheLevelByScale) {
  const Slide slide(generate({.width = 1501, .height = 1403, .mpp = 0.252}));
  const auto plan = [&](double mpp) {
    const Tiling tiling = tiling_at_mpp(slide, mpp, 256);
    return std::pair(tiling.level, tiling.source_size);
  };
  EXPECT_EQ(plan(0.25), std::pair(0, 256));
  EXPECT_EQ(plan(0.5), std::pair(0, 512));
  EXPECT_EQ(plan(0.9), std::pair(0, 914));
  EXPECT_EQ(plan(1), std::pair(1, 256));
  EXPECT_NEAR(tiling_at_level(slide, 1, 256).extent, 256 * (1501.0 / 376 + 1403.0 / 351) / 2, 1e-9);
  EXPECT_FAILS(plan(0.12), "too coarse");
  EXPECT_FAILS(tiling_at_level(slide, 7, 256), "no level 7");
}

TEST_F(GeneratedSlide, StoredTilesAreDecodedOnceInABand) {
  write_pyramid(path, {.width = 1920, .height = 480, .mpp = 0.5, .tile_size = 48},
                [](Point corner) { return noise_image(48, 48, corner.x + 7 * corner.y); });
  const Slide slide(path);
  const Tiling tiling = tiling_at_level(slide, 0, 64);
  TileReader reader(slide, tiling);
  const std::vector<Point> corners = every_tile(slide, tiling);
  std::vector<uint8_t> pixels(corners.size() * 64 * 64 * 3);
  reader.read(corners, pixels.data());
  EXPECT_EQ(reader.decoded_tiles(), 40 * 10);
  EXPECT_TRUE(std::ranges::equal(std::span(pixels).last(64 * 64 * 3), reader.read(corners.back()).pixels));
}

TEST_F(GeneratedSlide, AFarMarkerKeepsItsPlaceInTheOverview) {
  for (const bool pyramid : {true, false}) {
    write_pyramid(path, {.width = 20'003, .height = 9'001, .reduced_levels = pyramid}, [](Point corner) {
      return corner == Point{19'456, 8'448} ? std::optional(Image(256, 256, {0, 0, 0})) : std::nullopt;
    });
    const Overview overview = read_overview(Slide(path), 21.7);
    double weight = 0, x_sum = 0, y_sum = 0;
    for (int y = 0; y < overview.image.height; ++y) {
      for (int x = 0; x < overview.image.width; ++x) {
        const int dark = 255 - overview.image.at(x, y)[1];
        weight += dark;
        x_sum += dark * (x + 0.5);
        y_sum += dark * (y + 0.5);
      }
    }
    EXPECT_NEAR(x_sum / weight, (19'456 + 128) / 21.7, 1);
    EXPECT_NEAR(y_sum / weight, (8'448 + 128) / 21.7, 1);
    EXPECT_LT(std::filesystem::file_size(path), 100'000);  // 2,800 blank tiles are stored once.
  }
}

TEST_F(GeneratedSlide, WhatWasNotScannedIsBackgroundNotBlack) {
  write_pyramid(path, {.width = 512, .height = 256, .mpp = 0.5},
                [](Point corner) { return noise_image(256, 256, corner.x); });
  const auto tile_at = [](const Slide& slide, Point corner) {
    return TileReader(slide, tiling_at_level(slide, 0, 64)).read(corner);
  };
  // OpenSlide gives transparent black where it has no pixels.
  const Image edge = tile_at(Slide(path, {.direct = false}), {0, 224});
  EXPECT_EQ(std::count(edge.at(0, 32), edge.at(0, 64), 255), 32 * 64 * 3);

  // A scanner records a tile that it skipped with a size of 0.
  const std::vector<uint64_t> sizes = Slide(path).levels()[0].stored->sizes;
  const std::array<uint32_t, 2> stored = {static_cast<uint32_t>(sizes[0]), static_cast<uint32_t>(sizes[1])};
  std::string bytes = read_whole(path, 1 << 24);
  bytes.replace(bytes.find({reinterpret_cast<const char*>(stored.data()), 8}) + 4, 4, 4, '\0');
  EXPECT_THAT(tile_at(Slide(folder.write("gap.tiff", bytes)), {300, 100}).pixels, testing::Each(255));
}

TEST_F(GeneratedSlide, DamageIsNamed) {
  std::string bytes = read_whole(generate({.mpp = 0.5}), 1 << 24);
  EXPECT_FAILS(Slide(folder.write("half.tiff", bytes.substr(0, bytes.size() / 2))), "half.tiff: corrupt");
  EXPECT_FAILS(Slide(folder / "absent.svs"), "absent.svs: No such file");

  const StoredTiles stored = *Slide(path).levels()[0].stored;
  const size_t largest = std::ranges::max_element(stored.sizes) - stored.sizes.begin();
  bytes.replace(stored.offsets[largest] + stored.sizes[largest] / 2, 2, "\xff\xd9");
  for (const bool direct : {true, false}) {
    const Slide slide(folder.write("hurt.tiff", bytes), {.direct = direct});
    EXPECT_FAILS(read_overview(slide, 1), "hurt.tiff: damaged tile");
  }
}

TEST(Jpeg, AStreamCutShortFailsThoughItIsPadded) {
  const std::vector<uint8_t> whole = encode_jpeg(noise_image(64, 64), 85);
  Image tile(64, 64);
  for (size_t size = whole.size() - 40; size < whole.size() - 4; ++size) {
    std::vector<uint8_t> stream(whole.data(), whole.data() + size);
    JpegDecoder::pad(stream);
    EXPECT_FAILS(JpegDecoder({}, JpegColours::kYCbCr, 1).decode(stream, 64, 64, tile.pixels.data()), "Premature end");
  }
}

TEST(Resample, IsTheMeanOverEachPixelsArea) {
  for (const auto& sizes : {std::pair{64, 32}, {67, 33}, {41, 40}, {100, 37}, {90, 7}, {5, 1}, {9, 9}}) {
    const int from = sizes.first, to = sizes.second;
    const Image source = noise_image(from, from), result = resized(source, to, to);
    // On a grid of from x to cells a side, both images' pixels are whole numbers of cells.
    const auto overlap = [&](int out, int in) {
      return std::max(0, std::min((out + 1) * from, (in + 1) * to) - std::max(out * from, in * to));
    };
    for (int i = 0; i < to * to * 3; ++i) {
      double sum = 0;
      for (int y = 0; y < from; ++y) {
        const int rows = overlap(i / 3 / to, y);
        for (int x = 0; rows > 0 && x < from; ++x) sum += rows * overlap(i / 3 % to, x) * source.at(x, y)[i % 3];
      }
      ASSERT_NEAR(result.pixels[i], sum / (from * from), 0.501) << from << " to " << to;
    }
  }
}

TEST(Resample, EnlargesLinearly) {
  Image source(2, 1, {0, 0, 0});
  source.fill({1, 0}, 1, 1, {200, 100, 40});
  EXPECT_THAT(resized(source, 4, 1).pixels, testing::ElementsAre(0, 0, 0, 50, 25, 10, 150, 75, 30, 200, 100, 40));
}

}  // namespace
}  // namespace milgrad
