#include "milgrad/tools/report/tile_outlines.h"

#include <rapidcheck.h>

#include <set>

#include "milgrad/tests/support/files.h"

namespace milgrad {
namespace {

TEST(TileOutlines, HoldExactlyTheirTilesInSimpleRings) {
  EXPECT_TRUE(rc::check([] {
    constexpr int kAcross = 9;
    const double extent = *rc::gen::element(256.0, 1023.37);
    const int shift = extent == 256 ? *rc::gen::inRange(0, 256) : 0;  // CLAM's grids start anywhere.
    const auto marked =
        *rc::gen::container<std::vector<uint8_t>>(size_t{kAcross} * kAcross, rc::gen::element<uint8_t>(0, 1, 1));
    std::vector<Point> grid, tiles;
    for (int i = 0; i < kAcross * kAcross; ++i) {
      const int column = 90 + i % kAcross, row = i / kAcross;
      grid.push_back({shift + std::llround(column * extent), std::llround(row * extent)});
      if (marked[i] == 1) tiles.push_back(grid.back());
    }
    std::vector<Outline> rings;
    for (const DrawnShape& shape : outline_tiles(tiles, extent)) {
      for (const Outline& ring : shape.outlines) {
        std::set<std::pair<double, double>> seen;
        for (const Vertex& vertex : ring) RC_ASSERT(seen.emplace(vertex.x, vertex.y).second);
        RC_ASSERT(Region({ring}).area() <= Region({shape.outlines[0]}).area());
        rings.push_back(ring);
      }
    }
    RC_ASSERT(Region(rings).label_tiles(grid, extent) == marked);
    RC_ASSERT(std::abs(Region(rings).area() / extent / extent - tiles.size()) < 1e-6);
  }));
}

TEST(TileOutlines, ABlockIsFourCornersAndOtherGridsStayApart) {
  const std::vector<Point> tiles{{0, 0}, {100, 0}, {0, 100}, {100, 100}, {100, 100}, {230, 20}};
  const std::vector<DrawnShape> shapes = outline_tiles(tiles, 100);
  ASSERT_EQ(shapes.size(), 2);
  EXPECT_THAT(shapes[0].outlines, testing::ElementsAre(Outline{{200, 0}, {200, 200}, {0, 200}, {0, 0}}));
  EXPECT_THAT(shapes[1].outlines, testing::ElementsAre(Outline{{330, 20}, {330, 120}, {230, 120}, {230, 20}}));
}

}  // namespace
}  // namespace milgrad
