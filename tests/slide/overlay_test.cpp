// Rectangles with whole corners can be painted pixel by pixel, which gives the truth with no geometry.
#include "milgrad/tools/slide/overlay.h"

#include <gmock/gmock.h>

#include "milgrad/engine/random.h"
#include "milgrad/tools/slide/outline_clusters.h"

namespace milgrad {
namespace {

constexpr int kCanvas = 100;

Outline rectangle_between(Vertex low, Vertex high) { return {low, {high.x, low.y}, high, {low.x, high.y}}; }

// Most are small, and lie inside the few large ones without touching them.
Outline random_rectangle(Random& random) {
  const int longest = random.below(4) == 0 ? kCanvas : 6;
  const int width = 1 + random.below(longest);
  const int height = 1 + random.below(longest);
  const double x = random.below(kCanvas - width + 1);
  const double y = random.below(kCanvas - height + 1);
  return rectangle_between({x, y}, {x + width, y + height});
}

std::vector<ShapeLayer> random_layers(Random& random) {
  std::vector<ShapeLayer> layers{{}, {}, {.cuts_out = true}};
  for (ShapeLayer& layer : layers) {
    layer.shapes.resize(random.below(8));
    for (DrawnShape& shape : layer.shapes) {
      shape.negative = random.below(4) == 0;
      shape.outlines.resize(1 + random.below(3));
      for (Outline& outline : shape.outlines) outline = random_rectangle(random);
    }
  }
  return layers;
}

bool is_painted(const std::vector<ShapeLayer>& layers, int x, int y) {
  const auto holds = [&](const Outline& box) { return box[0].x <= x && x < box[2].x && box[0].y <= y && y < box[2].y; };
  bool inside = false;
  for (const ShapeLayer& layer : layers) {
    bool drawn = false;
    bool erased = false;
    for (const DrawnShape& shape : layer.shapes) {
      if (!holds(shape.outlines[0]) || std::any_of(shape.outlines.begin() + 1, shape.outlines.end(), holds)) continue;
      drawn |= !shape.negative;
      erased |= shape.negative;
    }
    if (!drawn || erased) continue;
    if (layer.cuts_out) return false;
    inside = true;
  }
  return inside;
}

Mask painted(const std::vector<ShapeLayer>& layers) {
  Mask mask(kCanvas, kCanvas);
  for (int y = 0; y < kCanvas; ++y) {
    for (int x = 0; x < kCanvas; ++x) mask.at(x, y) = is_painted(layers, x, y) ? 1 : 0;
  }
  return mask;
}

// The area is right only if every hole runs the other way round.
TEST(Overlay, RandomLayersMatchTheirPainting) {
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const std::vector<ShapeLayer> layers = random_layers(random);
    const Region region = overlay(layers, "a.xml");
    const Mask truth = painted(layers);
    ASSERT_TRUE(region.rasterise(kCanvas, kCanvas, 1).pixels == truth.pixels) << trial;
    ASSERT_EQ(region.area(), std::ranges::count(truth.pixels, 1)) << trial;
  }
}

TEST(Overlay, OverlappingTilesInAnyOrderHaveTheirPaintedCoverage) {
  constexpr int kExtent = 10;
  Random random(2);
  for (int trial = 0; trial < 30; ++trial) {
    const std::vector<ShapeLayer> layers = random_layers(random);
    const Mask truth = painted(layers);
    std::vector<Point> corners(1000);
    std::vector<uint8_t> labels;
    for (Point& corner : corners) {
      corner.x = random.below(kCanvas);
      corner.y = random.below(kCanvas);
      int covered = 0;
      for (int i = 0; i < kExtent * kExtent; ++i) {
        if (truth.holds(corner.x + i % kExtent, corner.y + i / kExtent)) ++covered;
      }
      labels.push_back(2 * covered >= kExtent * kExtent ? 1 : 0);
    }
    ASSERT_EQ(overlay(layers, "a.xml").label_tiles(corners, kExtent, 0.5), labels) << trial;
  }
}

// The slanted edge crosses three tiles, and leaves 5/6, 1/2 and 1/6 of them inside.
TEST(Overlay, AnEdgeThatCrossesSeveralTilesGivesEachItsShare) {
  const Region region = overlay({{.shapes = {{.outlines = {{{0, 0}, {40, 0}, {10, 10}, {0, 10}}}}}}}, "a.xml");
  const std::vector<Point> row{{0, 0}, {10, 0}, {20, 0}, {30, 0}, {40, 0}};
  for (const auto& [coverage, count] : {std::pair(0.84, 1), {0.83, 2}, {0.51, 2}, {0.5, 3}, {0.17, 3}, {0.16, 4}}) {
    EXPECT_EQ(region.tiles_inside(row, 10, coverage), std::vector(row.begin(), row.begin() + count)) << coverage;
  }
}

TEST(Overlay, OutlinesWithNoAreaChangeNothing) {
  const Outline square = rectangle_between({0, 0}, {10, 10});
  const ShapeLayer layer{
      .shapes = {{.outlines = {square, {}, {{0, 5}}, {{2, 2}, {3, 3}}}}, {.outlines = {{}, square}}}};
  EXPECT_EQ(overlay({layer}, "a.xml").area(), 100);
  EXPECT_TRUE(overlay({}, "a.xml").empty());
}

TEST(OutlineClusters, HoldThoseThatTouchAndKnowThoseAround) {
  using testing::ElementsAre;
  using testing::FieldsAre;
  using testing::IsEmpty;
  // The last lies in the notch of the first, and so is in its box but not in it.
  const std::vector<Outline> outlines{{{0, 0}, {90, 0}, {90, 50}, {50, 50}, {50, 90}, {0, 90}},
                                      rectangle_between({10, 10}, {20, 20}),
                                      rectangle_between({20, 20}, {30, 30}),
                                      rectangle_between({70, 70}, {80, 80})};
  EXPECT_THAT(cluster_outlines(Geos("a.xml"), outlines),
              ElementsAre(FieldsAre(ElementsAre(0), IsEmpty()), FieldsAre(ElementsAre(1, 2), ElementsAre(0)),
                          FieldsAre(ElementsAre(3), IsEmpty())));
}

TEST(OutlineClusters, DeeplyNestedOutlinesStayTogether) {
  std::vector<Outline> outlines;
  ShapeLayer rings;
  for (double inset = 0; outlines.size() < kCanvas / 2; ++inset) {
    outlines.push_back(rectangle_between({inset, inset}, {kCanvas - inset, kCanvas - inset}));
  }
  for (size_t i = 0; i < outlines.size(); i += 2) rings.shapes.push_back({.outlines = {outlines[i], outlines[i + 1]}});
  EXPECT_EQ(cluster_outlines(Geos("a.xml"), outlines).size(), 1);
  EXPECT_TRUE(overlay({rings}, "a.xml").rasterise(kCanvas, kCanvas, 1).pixels == painted({rings}).pixels);
}

}  // namespace
}  // namespace milgrad
