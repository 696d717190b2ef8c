#include "milgrad/tests/cli/marked_slide.h"
#include "milgrad/tests/cli/program.h"
#include "milgrad/tools/metrics/metrics_file.h"
#include "milgrad/tools/report/html.h"
#include "milgrad/tools/report/slide_figure.h"

namespace milgrad {
namespace {

using testing::HasSubstr;
using testing::Not;
using Pages = JobTest;
using Edges = std::array<double, 4>;  // Left, top, right and bottom.

// Around the pixels that are `wanted` in the part of `size` at `origin`, and measured from there.
Edges edges_of(const Image& image, Point origin, Point size, const std::function<bool(const uint8_t*)>& wanted) {
  Edges edges{1e9, 1e9, 0, 0};
  for (int y = 0; y < size.y; ++y) {
    for (int x = 0; x < size.x; ++x) {
      if (!wanted(image.at(origin.x + x, origin.y + y))) continue;
      edges = {std::min(edges[0], 1.0 * x), std::min(edges[1], 1.0 * y), std::max(edges[2], x + 1.0),
               std::max(edges[3], y + 1.0)};
    }
  }
  return edges;
}

// Where the picture of each of a figure's panels starts.
std::vector<Point> panel_corners(const Image& figure) {
  const auto is_edge = [&](int x, int y) { return std::ranges::equal(kPanelEdge, std::span(figure.at(x, y), 3)); };
  std::vector<Point> corners;
  for (int y = 1; y < figure.height; ++y) {
    for (int x = 1; x < figure.width; ++x) {
      if (is_edge(x - 1, y - 1) && is_edge(x, y - 1) && is_edge(x - 1, y)) corners.push_back({x, y});
    }
  }
  return corners;
}

TEST_F(ProgramTest, AMarkerInTheFarCornerLandsWithinAPixelInEveryOutput) {
  const MarkedSlide slide(here_.path());
  ASSERT_GT(std::abs(slide.extent - 1024), 0.05);
  const auto is_marker = [&](double downsample) {
    const auto [x, y] = slide.marker;
    return testing::Pointwise(
        testing::DoubleNear(1),
        Edges{x / downsample, y / downsample, (x + slide.extent) / downsample, (y + slide.extent) / downsample});
  };
  const auto is_marked = [](const uint8_t* pixel) {
    return pixel[2] < 128;
  };  // Neither black nor a tint has much blue.

  // The pictures end a margin past the tiles, which here is the slide's own edge.
  const Image figure = read_image(here_ / "marked/heatmap.png"), preview = read_image(here_ / "marked/preview.jpg");
  // A line lies half outside of the marker. The region's, on the first panel, is 4 pixels wide and the others are 2.
  const auto within_line = [](Edges edges, double width) {
    return Edges{edges[0] + width / 2, edges[1] + width / 2, edges[2] - width / 2, edges[3] - width / 2};
  };
  const std::vector<Point> panels = panel_corners(figure);
  ASSERT_EQ(panels.size(), 4);
  for (int i = 0; i < 4; ++i) {
    const Edges edges = edges_of(figure, panels[i], {640, 427}, is_marked);
    EXPECT_THAT(within_line(edges, i == 0 ? 4 : 2), is_marker(MarkedSlide::kWidth / 640.0)) << "panel " << i;
  }
  EXPECT_THAT(within_line(edges_of(preview, {}, {preview.width, preview.height}, is_marked), 2),
              is_marker(MarkedSlide::kWidth / 240.0));

  for (const bool direct : {true, false}) {  // Our reader, then OpenSlide.
    const Slide heat(here_ / "marked/heatmap.tiff", {.direct = direct});
    EXPECT_NEAR(heat.mpp(), 0.25 * slide.extent / 16, 1e-4);
    ASSERT_EQ(heat.levels().size(), 2);
    for (const double downsample : {1, 4}) {
      const Image image = read_overview(heat, downsample).image;
      EXPECT_THAT(edges_of(image, {}, {image.width, image.height}, is_marked),
                  is_marker(downsample * heat.mpp() / 0.25));
    }
  }

  for (const char* file : {"regions.geojson", "regions.xml", "tiles.geojson"}) {
    const Outline last = read_shapes(here_ / "marked" / file, MarkedSlide::kBounds).back().outlines.at(0);
    const auto [left, right] = std::ranges::minmax(last, {}, &Vertex::x);
    const auto [top, bottom] = std::ranges::minmax(last, {}, &Vertex::y);
    EXPECT_THAT((Edges{left.x, top.y, right.x, bottom.y}), is_marker(1)) << file;
  }
}

TEST_F(ProgramTest, RegionsKeepTheirHolesAndOverlappingTilesAreAveraged) {
  SlideScores scores{{.predictions = {0.5, 0.5}}, {.extent = 200}};
  for (const Point& tile : tile_grid(600, 600, 100, [](Point) { return true; })) {
    const float probability = tile.x / 200 == 1 && tile.y / 200 == 1 ? 0 : 0.8F;  // 4 tiles, which share 9 cells.
    scores.tile_probability.insert(scores.tile_probability.end(), {1 - probability, probability});
    scores.layout.corners.push_back(tile);
    ++scores.tiles;
  }
  const ModelInfo model{.classes = {"normal", "tumor"}};
  const Monitor quiet;
  MapWriter({}, {}, model, quiet).write(OutputFolder(here_.path(), "predict"), "ring", scores);
  // Of 7 x 7 cells, the middle one has a mean of 0, its 4 neighbours 0.4, and the 4 diagonal ones 0.6.
  for (const char* file : {"regions.geojson", "regions.xml"})
    EXPECT_EQ(read_region(here_ / "ring" / file).area(), 44e4) << file;
  // QuPath throws on a class without a colour.
  EXPECT_THAT(content_of(here_ / "ring/regions.geojson"),
              HasSubstr(R"("classification":{"name":"tumor","color":[200,0,0]})"));
}

TEST(Html, TextStaysTextAndBytesSurvive) {
  EXPECT_EQ(html("<p>{}{}{:.1f}</p>", std::string("<a href='&\">\x01"), Html("<br>"), 0.25F).markup,
            "<p>&#60;a href=&#39;&#38;&#34;&#62; <br>0.2</p>");
  EXPECT_EQ(url_part("a b#é:.h5").markup, "a%20b%23%C3%A9%3A.h5");
  const std::map<std::string, std::string> rfc4648 = {{"", ""}, {"f", "Zg=="}, {"fo", "Zm8="}, {"foobar", "Zm9vYmFy"}};
  for (const auto& [text, encoded] : rfc4648) EXPECT_EQ(base64(std::as_bytes(std::span(text))).markup, encoded);
}

TEST_F(Pages, TheReportHasTheRunsFiguresCommandAndPlots) {
  const std::string report = content_of(here_ / "job/run/report.html");
  const MetricsFile metrics(here_ / "job/run/metrics.json");
  EXPECT_THAT(report,
              HasSubstr(fmt::format("F1</span><b>{:.3f}</b><small>{:.3f} to {:.3f}", metrics.number("/test/f1/value"),
                                    metrics.number("/test/f1/low"), metrics.number("/test/f1/high"))));
  EXPECT_THAT(report, HasSubstr("milgrad " + kTrainCommand + "--features job/features"));
  int plots = 0;
  for (const auto& plot : std::filesystem::directory_iterator(here_ / "job/run/plots")) {
    EXPECT_THAT(report, HasSubstr(content_of(plot.path())));
    ++plots;
  }
  EXPECT_EQ(plots, 10);
}

TEST_F(Pages, OverlapRefinesTheMapsAndChangesNoScore) {
  const std::string predict = "predict job/slides/slide_016.tiff --model job/run --device cpu --out ";
  ASSERT_TRUE(ends(0, predict + "plain"));
  ASSERT_TRUE(ends(0, predict + "fine --overlap 2"));
  for (const std::string file : {"predictions.csv", "slide_016/tiles.csv"})
    EXPECT_TRUE(same_file("plain/" + file, "fine/" + file)) << file;
  EXPECT_NEAR(Slide(here_ / "plain/slide_016/heatmap.tiff").mpp(), 8, 1e-4);
  EXPECT_NEAR(Slide(here_ / "fine/slide_016/heatmap.tiff").mpp(), 4, 1e-4);
  EXPECT_TRUE(ends(2, "predict job/features --model job/run --out other --overlap 2", "holds features"));
}

TEST_F(Pages, TheFindingsGoWhenThePredictionsChange) {
  copy("job/features/slide_016.h5", "in/slide_016.h5");
  const std::string predict = "predict in --model job/run --no-maps --out out";
  ASSERT_TRUE(ends(0, predict));
  ASSERT_TRUE(ends(0, "evaluate out --labels job/labels.csv"));
  ASSERT_TRUE(ends(0, predict));
  EXPECT_TRUE(exists(here_ / "out/report.html"));
  copy("job/features/slide_015.h5", "in/slide_015.h5");
  ASSERT_TRUE(ends(0, predict));
  for (const char* stale : {"report.html", "metrics.json", "plots"})
    EXPECT_FALSE(exists(here_ / "out" / stale)) << stale;
}

TEST_F(Pages, AMovedSlideIsFoundByNameAndABadAnnotationCostsOnlyItself) {
  copy("job/slides/slide_016.tiff", "first/slide_016.tiff");
  ASSERT_TRUE(ends(0, "extract first --out features" + kEncoderOptions));
  rename(here_ / "first", here_ / "second");
  here_.write("outlines/slide_016.xml", "<ASAP");
  ASSERT_TRUE(ends(0, "predict features --model job/run --out out --annotations outlines", "slide_016.xml"));
  EXPECT_THAT(content_of(here_ / "out/slide_016/index.html"), Not(HasSubstr("data:image/jpeg")));
  ASSERT_TRUE(ends(0, "predict features --model job/run --out out --slides second"));
  EXPECT_THAT(content_of(here_ / "out/slide_016/index.html"), HasSubstr("data:image/jpeg"));
}

TEST_F(Pages, TheContactSheetPutsFailuresAndThenOutliersFirst) {
  copy("job/features", "features");
  create_directories(here_ / "more");
  write_synthetic_slide(here_ / "more/tiny.tiff", {.tissue_tiles = 2, .file = {.mpp = 2}});
  here_.write("more/wrecked.tiff", "no slide");
  ASSERT_TRUE(ends(1, "extract more --out features" + kEncoderOptions));
  const std::string sheet = content_of(here_ / "features/tissue.html");
  EXPECT_THAT(sheet, HasSubstr("Slides: 18. Flagged: 2."));
  EXPECT_LT(sheet.find("<b>wrecked"), sheet.find("<b>tiny"));
  EXPECT_LT(sheet.find("Unusually little tissue"), sheet.find("<b>slide_"));
}

using DISABLED_Browser = JobTest;  // NOLINT(readability-identifier-naming)

// browser.py says what it expects of the folder.
TEST_F(DISABLED_Browser, EveryPageWorksOfflineAndKeepsNamesAsText) {
  ASSERT_EQ(std::system("sh cmake/install-packages.sh chromium chromium-driver fonts-liberation python3-selenium"), 0);
  const std::string name = "<img src=x onerror=alert(1)> \"a\" &amp; {50%} #1?";
  copy("job/slides", "slides");
  copy("job/annotations", "annotations");
  rename(here_ / "slides/slide_016.tiff", here_ / "slides" / (name + ".tiff"));
  rename(here_ / "annotations/slide_016.xml", here_ / "annotations" / (name + ".xml"));
  std::string labels = content_of(here_ / "job/labels.csv");
  here_.write("labels.csv", labels.replace(labels.rfind("slide_016"), 9, CsvWriter().text(name).content()));
  const std::string labelled = " --labels labels.csv --map 'tumor=</script><u>t' ";
  const std::string train = "train --device cpu --positive '</script><u>t'" + labelled;
  std::string outcomes = "slide_id,label,<u>age,dead,split\n";
  for (int i = 1; i <= 15; ++i)
    outcomes +=
        fmt::format("slide_{:03},{},{},{},{}\n", i, i % 2, 40 + i + 20 * (i % 2), i % 3 > 0, i > 10 ? "test" : "train");
  here_.write("outcomes.csv", outcomes);
  const std::string several_targets =
      " --label-column label --value-column '<u>age' --time-column '<u>age' --event-column dead";
  const std::string steps[] = {
      "extract slides --out features" + kEncoderOptions,
      train + "--features features --annotations annotations --folds 2 --epochs 8 --rate 0.001 --out run",
      "predict features --model run --annotations annotations --out predictions",
      "evaluate predictions --annotations annotations" + labelled,
      train +
          "--slides slides --recipe attention --backbone resnet18 --weights job/encoder.safetensors --mpp 4 "
          "--tile-size 32 --folds 1 --epochs 1 --out pixel-run",
      "predict slides --model pixel-run --device cpu --annotations annotations --out pixel-predictions",
      "compare run pixel-run --out comparison",
      "train --features features --labels outcomes.csv --folds 2 --epochs 2 --out study" + several_targets,
      "predict features --model study/_u_age --out ages"};
  for (const std::string& step : steps) ASSERT_TRUE(ends(0, step));
  const MarkedSlide slide(here_.path());
  const std::string check = fmt::format("/usr/bin/python3 tests/cli/browser.py '{}' '{}' {} {} {}",
                                        here_.path().string(), name, slide.marker.x, slide.marker.y, slide.extent);
  EXPECT_EQ(std::system(check.c_str()), 0);
}

}  // namespace
}  // namespace milgrad
