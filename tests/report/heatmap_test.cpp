#include "milgrad/tools/report/heatmap.h"

#include "milgrad/tests/support/files.h"

namespace milgrad {
namespace {

constexpr Rgb kEosin{225, 130, 180}, kHaematoxylin{95, 55, 145};

Rgb colour_at(const Image& image, int64_t x, int64_t y) {
  const uint8_t* pixel = image.at(x, y);
  return {pixel[0], pixel[1], pixel[2]};
}

// The one axis of hue that is left without red-green vision.
int yellowness(Rgb colour) { return (colour[0] + colour[1]) / 2 - colour[2]; }

TEST(Heatmap, TheFarCornerDoesNotDrift) {
  const Overview background{Image(1000, 1000), 97.37, {5'000, 7'000}};
  const std::vector<Point> tiles{{100'000, 103'000}};  // Pixels 975.7 to 986.2, and 985.9 to 996.4.
  const Image picture = paint_layer(background, tiles, 1024, probability_layer({1}, "tumor"));
  for (int y = 980; y < 1000; ++y) {
    for (int x = 970; x < 1000; ++x)
      ASSERT_EQ(colour_at(picture, x, y) != kWhite, x >= 976 && x < 986 && y >= 986 && y < 996) << x << ", " << y;
  }
}

TEST(Heatmap, QuietTilesKeepTheirStainAndStrongOnesDifferWithoutRedGreenVision) {
  const std::vector<Point> tiles{{0, 0}, {1, 0}, {2, 0}};
  for (const Rgb stain : {kEosin, kHaematoxylin}) {
    const Image picture = paint_layer({Image(4, 1, stain)}, tiles, 1, class_evidence_layer({0.5, 50, -50}, "tumor"));
    EXPECT_EQ(colour_at(picture, 0, 0), stain);
    EXPECT_GT(yellowness(colour_at(picture, 1, 0)), yellowness(stain) + 100);
    EXPECT_LT(yellowness(colour_at(picture, 2, 0)), yellowness(stain) - 30);
    EXPECT_EQ(colour_at(picture, 3, 0), stain);
  }
}

TEST(Heatmap, OneStrongTileShowsAmongQuietOnesOnItsPixel) {
  const std::vector<Point> tiles{{0, 0}, {1, 0}, {2, 0}};
  const Overview background{Image(1, 1, kEosin), 10};
  const Image crowded = paint_layer(background, tiles, 1, probability_layer({0.6, 1, 0.6}, "tumor"));
  const Image alone = paint_layer(background, std::span(tiles).first(1), 1, probability_layer({1}, "tumor"));
  EXPECT_EQ(crowded.pixels, alone.pixels);
}

TEST(Heatmap, AnAnnotationAndARegionBothShowWhereTheyCoincide) {
  const Overview view{Image(400, 400, kEosin), 10, {1000, 2000}};
  const std::vector<Outline> regions = {{{2000, 3000}, {4000, 3000}, {4000, 5000}, {2000, 5000}}};
  const std::vector<PageOutline> annotation = {{regions[0]}};
  Image picture = view.image;
  draw_outlines(picture, view, annotation, regions);
  EXPECT_THAT(colour_at(picture, 200, 100), testing::Each(testing::Lt(40)));
  EXPECT_THAT(colour_at(picture, 200, 101), testing::ElementsAre(testing::Lt(100), testing::Gt(200), testing::Lt(100)));
  EXPECT_EQ(colour_at(picture, 200, 105), kEosin);
}

TEST(Heatmap, AnOutlineFromFarOutsideIsDrawnWhereItCrossesThePicture) {
  const Overview view{Image(400, 400, kEosin)};
  const std::vector<PageOutline> annotation = {{{{-1e12, 50}, {1e12, 50}, {0, 1e12}}}};
  Image picture = view.image;
  draw_outlines(picture, view, annotation, {});
  for (int x = 0; x < picture.width; ++x) ASSERT_THAT(colour_at(picture, x, 50), testing::Each(testing::Lt(40))) << x;
}

TEST(Heatmap, TheTissuesPartHasAMarginThatEndsAtTheSlidesEdge) {
  const std::vector<Point> tiles{{5000, 10}, {5900, 400}};
  const SlidePart part = tissue_part(tiles, 100, {6010, 9000});
  EXPECT_EQ(part.corner, (Point{4970, 0}));
  EXPECT_EQ(part.size, (Point{1040, 530}));
}

}  // namespace
}  // namespace milgrad
