#include "milgrad/tools/report/tile_outlines.h"

#include <rapidcheck.h>

#include <set>

#include "milgrad/tests/support/files.h"
#include "milgrad/tools/report/cut_outs.h"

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

// Rings round rings: each is a region in the hole of the next.
TEST(CutOuts, SpareARegionInsideAHole) {
  const auto ring_of = [](Point tile) { return std::max(std::abs(tile.x - 600), std::abs(tile.y - 600)) / 100; };
  std::vector<Point> grid, tiles;
  for (int i = 0; i < 13 * 13; ++i) {
    grid.push_back({i % 13 * 100, i / 13 * 100});
    if (ring_of(grid.back()) % 2 == 0) tiles.push_back(grid.back());
  }
  std::vector<uint8_t> cut_out(grid.size());
  for (const Outline& outline : cut_outs_of(outline_tiles(tiles, 100))) {
    const std::vector<uint8_t> inside = Region({outline}).label_tiles(grid, 100);
    std::ranges::transform(cut_out, inside, cut_out.begin(), std::bit_or());
  }
  for (size_t i = 0; i < grid.size(); ++i) EXPECT_EQ(cut_out[i], ring_of(grid[i]) % 2) << i;
}

}  // namespace
}  // namespace milgrad
