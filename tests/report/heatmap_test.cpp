#include "milgrad/tools/report/heatmap.h"

#include "milgrad/tests/support/files.h"

namespace milgrad {
namespace {

int orange_excess(const Image& image, int64_t x, int64_t y) { return image.at(x, y)[0] - image.at(x, y)[2]; }

TEST(Heatmap, TheFarCornerDoesNotDrift) {
  const Overview background{Image(1000, 1000), 97.37};
  const std::vector<Point> tiles{{95'000, 96'000}};  // Pixels 975.7 to 986.2, and 985.9 to 996.4.
  const std::vector<float> evidence{kEvidenceRange};
  const Image picture = paint_layer(background, tiles, 1024, {"", HeatScale::kEvidence, evidence});
  for (int y = 980; y < 1000; ++y) {
    for (int x = 970; x < 1000; ++x) {
      ASSERT_EQ(orange_excess(picture, x, y) > 0, x >= 976 && x < 986 && y >= 986 && y < 996) << x << ", " << y;
    }
  }
}

TEST(Heatmap, WeakEvidenceLooksQuietWhileAttentionIsRanked) {
  const std::vector<Point> tiles{{0, 0}, {100, 0}};
  const Overview background = plain_background(tiles, 100, 20);
  const std::vector<float> weak{-0.1F, 0.1F}, strong{-50, 50}, broken{0, NAN};
  const auto paint = [&](HeatScale scale, const std::vector<float>& values) {
    return paint_layer(background, tiles, 100, {"layer", scale, values});
  };
  EXPECT_LT(std::abs(orange_excess(paint(HeatScale::kEvidence, weak), 15, 5)), 5);
  EXPECT_GT(orange_excess(paint(HeatScale::kEvidence, strong), 15, 5), 90);
  EXPECT_LT(orange_excess(paint(HeatScale::kEvidence, strong), 5, 5), -90);
  EXPECT_EQ(paint(HeatScale::kRank, weak).pixels, paint(HeatScale::kRank, strong).pixels);
  EXPECT_FAILS(paint(HeatScale::kRank, broken), "not finite");
}

TEST(Heatmap, TheScaleBarHasItsStatedLength) {
  const Overview background{Image(400, 100), 8};
  const std::vector<HeatLayer> layers{{"Attention é"}};
  const Image figure = heatmap_figure(background, {}, 256, layers, 0.5);
  int longest = 0;
  for (int y = 0; y < figure.height; ++y) {
    for (int x = 0, run = 0; x < 400; ++x) {
      run = figure.at(x, y)[0] < 50 ? run + 1 : 0;
      longest = std::max(longest, run);
    }
  }
  EXPECT_EQ(longest, 250);  // 1 mm at 4 µm a pixel.
}

}  // namespace
}  // namespace milgrad
