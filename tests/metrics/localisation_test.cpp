#include "milgrad/tools/metrics/localisation.h"

#include "milgrad/tests/support/files.h"

namespace milgrad {
namespace {

using testing::UnorderedElementsAre;

Outline box_outline(double x, double y, double width, double height) {
  return {{x, y}, {x + width, y}, {x + width, y + height}, {x, y + height}};
}

TEST(Localisation, DiceAndSpecificityByHand) {
  const std::vector<Point> corners{{0, 0}, {256, 0}, {512, 0}, {768, 0}};
  const std::vector<float> probabilities{0.9F, 0.5F, 0.49F, 0.1F};
  const TileMap tiles{corners, probabilities, 256};
  // Two tiles are called. The truth is three tiles large and shares one and a half with them.
  EXPECT_DOUBLE_EQ(*dice_score(tiles, Region({box_outline(128, 0, 768, 256)})), 2 * 1.5 / (2 + 3));
  EXPECT_EQ(dice_score(tiles, Region({box_outline(5000, 5000, 256, 256)})), 0.0);
  EXPECT_EQ(tile_specificity(tiles), 0.5);
  EXPECT_FALSE(dice_score({}, {}));
  EXPECT_FALSE(tile_specificity({}));
  const std::vector<float> broken{0, NAN, 0, 0};
  EXPECT_FAILS(tile_specificity({corners, broken, 256}), "NaN");
}

TEST(Localisation, APatchOfTilesIsOneDetection) {
  const std::vector<Point> corners{{0, 0}, {256, 256}, {512, 256}, {768, 256}};
  const std::vector<float> probabilities{0.625F, 0.75F, 0.25F, 0.5F};
  const std::vector<Detection> found = detect_lesions({corners, probabilities, 256});
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].probability, 0.75);
  EXPECT_EQ(found[0].position, (Point{384, 384}));
  EXPECT_EQ(found[1].position, (Point{896, 384}));
}

// At 0.25 µm/px a mask pixel is 8 µm, so the margin is four whole pixels, or 128 at level 0.
TEST(Localisation, LesionsFollowCamelyonRules) {
  Outline hole = box_outline(11'000, 1'000, 2'000, 2'000);
  std::ranges::reverse(hole);
  const Region truth({box_outline(1024, 1024, 2048, 2048), box_outline(3264, 1024, 512, 512),  // Merged by the margin.
                      box_outline(6400, 1024, 256, 256),                                       // Isolated cells.
                      box_outline(10'000, 0, 4'000, 4'000), hole, box_outline(1024, 8000, 2048, 64)});
  const std::vector<Detection> detections{{0.6, {2000, 2000}},  {0.9, {3500, 1200}}, {0.8, {6500, 1100}},
                                          {0.7, {12000, 2000}}, {0.3, {896, 2000}},  {0.4, {895, 2000}},
                                          {0.2, {90000, 90000}}};
  const LesionMatches matches = match_lesions(detections, truth, 0.25);
  EXPECT_EQ(matches.lesions, 3);
  EXPECT_THAT(matches.hits, UnorderedElementsAre(0.9, 0.7));
  EXPECT_THAT(matches.false_positives, UnorderedElementsAre(0.4, 0.2));
  EXPECT_EQ(match_lesions(detections, {}, 0.25).false_positives.size(), detections.size());
}

TEST(Localisation, FrocByHand) {
  // Two slides allow 0.5, 1, 2, 4, 8 and 16 false positives. They find 1, 2, 2.5 (half way along the tie), 3, 3 and 3.
  const std::vector<LesionMatches> slides{{4, {0.9, 0.7, 0.5}, {0.8}}, {0, {}, {0.5, 0.5}}};
  EXPECT_DOUBLE_EQ(*froc_score(slides), 14.5 / 4 / 6);
  EXPECT_FALSE(froc_score(std::span(slides).last(1)));
}

}  // namespace
}  // namespace milgrad
