#include <sstream>

#include "milgrad/tests/support/files.h"
#include "milgrad/tools/report/exports.h"
#include "milgrad/tools/report/slide_figure.h"
#include "milgrad/tools/report/top_tiles.h"
#include "milgrad/tools/slide/pyramid.h"

namespace milgrad {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Four tiles in a row, of which the first speaks for the tumour and the last against it.
class SlideViews : public testing::Test {
 protected:
  SlideViews() {
    scores_.predictions = {0.2, 0.8};
    scores_.tiles = 4;
    scores_.evidence = {0, 3, 0, 0, 0, 0, 0, -1};
    scores_.layout = {.corners = {{0, 0}, {256, 0}, {512, 0}, {768, 0}}, .extent = 256};
  }

  void predict_age() {
    model_ = {.classes = {"age <b>"}, .spread = 10};
    verdict_ = {.name = "age 54.2"};
    scores_.predictions = {54.2};
    scores_.evidence = {7.5, 0, 0, -2.5};
  }

  SlideMaps maps() const { return {scores_, model_, verdict_}; }

  // Without its style and its script.
  std::string page() const {
    write_slide_page(here_ / "index.html", {id_, scores_, verdict_, maps()});
    std::ostringstream text;
    text << std::ifstream(here_ / "index.html").rdbuf();
    const std::string whole = text.str();
    const size_t start = whole.find("<body>");
    return whole.substr(start, whole.find("<script") - start);
  }

  Image figure() const { return slide_figure({id_, scores_, verdict_, maps()}, plain_close_up(maps())); }

  ScratchFolder here_;
  std::string id_ = "slide";
  SlideScores scores_;
  ModelInfo model_{.classes = {"normal", "tumor"}};
  Verdict verdict_{.name = "tumor"};
};

// The longest horizontal run of a colour.
int longest_run(const Image& image, Rgb colour) {
  int longest = 0;
  for (int y = 0; y < image.height; ++y) {
    int run = 0;
    for (int x = 0; x < image.width; ++x) {
      run = std::ranges::equal(colour, std::span(image.at(x, y), 3)) ? run + 1 : 0;
      longest = std::max(longest, run);
    }
  }
  return longest;
}

TEST_F(SlideViews, TheTopTilesAreInTheLegendsUnit) {
  EXPECT_THAT(page(),
              AllOf(HasSubstr("<b>+75%</b>"), HasSubstr("<b>-25%</b>"), HasSubstr("share of all the evidence")));
}

TEST_F(SlideViews, RegionsAreCalledFromLogitsAndNotFromShares) {
  scores_.evidence = {0, 1.3, 0, 1.2, 0, 0, 0, 0};  // Times 4 tiles, they lie on either side of 5.
  const std::vector<DrawnShape> regions = maps().regions();
  ASSERT_EQ(regions.size(), 1);
  EXPECT_EQ(std::ranges::max(regions[0].outlines[0], {}, &Vertex::x).x, 256);
  verdict_.is_negative = true;
  EXPECT_TRUE(maps().regions().empty());
}

TEST_F(SlideViews, ThePageSaysHowFarToTrustThePrediction) {
  EXPECT_THAT(page(), AllOf(HasSubstr("tell whether the slide is like"), Not(HasSubstr("networks differ")),
                            Not(HasSubstr("Unfamiliar tiles"))));
  scores_.unfamiliarity = 0.6;
  scores_.tile_unfamiliarity = {0.5, 0.5, 0.5, 4};
  scores_.disagreement = 0.125;
  EXPECT_THAT(page(), AllOf(HasSubstr("is like the training slides (unfamiliarity 0.60"),
                            HasSubstr("differ by 0.125 in the probability of tumor"), HasSubstr("Unfamiliar tiles"),
                            Not(HasSubstr("should not be trusted"))));
  scores_.unfamiliarity = 1.5;
  EXPECT_THAT(page(), AllOf(HasSubstr("should not be trusted"), Not(HasSubstr("is like the training"))));
}

TEST_F(SlideViews, OnlyAFlaggedSlidesFigureHasTheBannerAndThePanel) {
  constexpr Rgb kBanner{170, 65, 0};
  scores_.tile_unfamiliarity = {0.5, 0.5, 0.5, 4};
  scores_.unfamiliarity = 0.6;
  const Image usual = figure();
  scores_.unfamiliarity = 1.5;
  const Image flagged = figure();
  EXPECT_EQ(longest_run(usual, kBanner), 0);
  EXPECT_GT(longest_run(flagged, kBanner), 1000);
  Rgb unfamiliar_tile = kPlainTissue;
  apply_tint(unfamiliar_tile.data(), maps().layers().back().palette.back());
  EXPECT_EQ(longest_run(usual, unfamiliar_tile), 0);
  EXPECT_GT(longest_run(flagged, unfamiliar_tile), 100);
}

TEST_F(SlideViews, AModelWithoutMapsStillShowsWhereAFlaggedSlideIsUnfamiliar) {
  scores_.evidence.clear();
  scores_.tile_unfamiliarity = {0.5, 0.5, 0.5, 4};
  EXPECT_TRUE(maps().layers().empty());
  scores_.unfamiliarity = 1.5;
  EXPECT_EQ(maps().main_layer().kind, LayerKind::kUnfamiliarity);
  EXPECT_FALSE(maps().calls_tiles());
}

TEST_F(SlideViews, ANumberIsRaisedAndLoweredAndHasNoRegions) {
  predict_age();
  scores_.disagreement = 2.34;
  EXPECT_THAT(page(), AllOf(HasSubstr("age 54.2"), HasSubstr("<h2>Raises age &#60;b&#62;</h2>"),
                            HasSubstr("<h2>Lowers age &#60;b&#62;</h2>"), HasSubstr("<b>+7.5</b>"),
                            HasSubstr("<b>-2.5</b>"), HasSubstr("differ by 2.3 in age")));
  EXPECT_THAT(page(), Not(testing::ContainsRegex("age <b>|p = |probability|Against|Strongest")));
  EXPECT_FALSE(maps().calls_tiles());
  EXPECT_TRUE(maps().regions().empty());
}

TEST_F(SlideViews, ANumbersSheetOfTopTilesNeedsNoProbabilities) {
  constexpr Rgb kTile{10, 200, 30};
  predict_age();
  scores_.attention = {1, 2, 3, 4};
  scores_.tile_image = [&](int) { return Image(8, 8, kTile); };
  EXPECT_EQ(longest_run(top_tiles_sheet(scores_, "age"), kTile), 192);
}

TEST_F(SlideViews, TheScaleBarHasItsStatedLength) {
  constexpr Rgb kInk{28, 35, 48};
  scores_.layout.slide_mpp = 0.5;
  const Image picture = slide_figure({id_, scores_, verdict_, maps()}, {Image(400, 100), 8});
  EXPECT_EQ(longest_run(picture, kInk), 250);  // 1 mm at 4 µm a pixel.
}

TEST_F(SlideViews, SmallTissueOnALargeSlideFillsItsPictureAndKeepsItsColourInThePyramid) {
  constexpr Rgb kStain{220, 120, 180};
  constexpr Point kFirstTile{5120, 3072};
  for (Point& corner : scores_.layout.corners) corner = {corner.x + kFirstTile.x, kFirstTile.y};
  scores_.layout.slide_size = {8192, 4096};
  write_pyramid(here_ / "slide.tiff", {8192, 4096}, [&](Point corner) -> std::optional<Image> {
    if (std::ranges::count(scores_.layout.corners, corner) == 0) return std::nullopt;
    return Image(256, 256, kStain);
  });
  const Slide slide(here_ / "slide.tiff");
  const auto is_stain = testing::Pointwise(testing::DoubleNear(8), kStain);
  const auto colour = [](const uint8_t* pixel) { return std::vector<double>(pixel, pixel + 3); };

  // The coarse overview makes it read the slide again, and the fine one is cropped. Both must have sharp edges.
  for (const double downsample : {32, 2}) {
    const Image close_up = tissue_close_up(slide, read_overview(slide, downsample), maps()).image;
    ASSERT_EQ(close_up.width, 640);
    const int margin = 18;  // 3% of the tissue's length.
    EXPECT_THAT(colour(close_up.at(margin - 3, margin + 20)), testing::Each(testing::Gt(240))) << downsample;
    EXPECT_THAT(colour(close_up.at(margin + 3, margin + 20)), is_stain) << downsample;
    EXPECT_THAT(colour(close_up.at(100, margin - 3)), testing::Each(testing::Gt(240))) << downsample;
    EXPECT_THAT(colour(close_up.at(100, margin + 3)), is_stain) << downsample;
  }

  const Overview overview = read_overview(slide, 8);
  write_heat_pyramid(here_ / "heatmap.tiff", maps(), &overview, 0);
  const Image heat = read_overview(Slide(here_ / "heatmap.tiff"), 1).image;
  const Point centre{kFirstTile.x / 16 + 8, kFirstTile.y / 16 + 8};
  EXPECT_THAT(colour(heat.at(centre.x + 16, centre.y)), is_stain);
  EXPECT_LT(heat.at(centre.x, centre.y)[2], 80);  // Yellow has little blue.
}

}  // namespace
}  // namespace milgrad
