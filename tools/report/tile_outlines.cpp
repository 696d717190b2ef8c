#include "milgrad/tools/report/tile_outlines.h"

#include <cmath>
#include <map>
#include <set>

// A general union of polygons takes seconds for a slide's tiles. On a grid, it is enough to walk round them.
namespace milgrad {
namespace {

using GridCell = std::pair<int64_t, int64_t>;  // Row and column.

// Clockwise, a square's top, right, bottom and left side each run along kHeading and end at kSideEnd.
constexpr std::array<GridCell, 4> kHeading{{{0, 1}, {1, 0}, {0, -1}, {-1, 0}}};
constexpr std::array<GridCell, 4> kSideEnd{{{0, 1}, {1, 1}, {1, 0}, {0, 0}}};

GridCell moved(GridCell cell, GridCell by) { return {cell.first + by.first, cell.second + by.second}; }

// Tiles that are in no patch yet. Each patch has a grid of its own, since CLAM's tiles lie on several.
class LooseTiles {
 public:
  LooseTiles(std::span<const Point> corners, double extent) : extent_(extent) {
    for (const Point& corner : corners) tiles_.emplace(near(corner.x, corner.y), corner);
  }

  // The cells of the patch that holds `seed`, which is cell (0, 0). Empty if it was taken before.
  std::set<GridCell> take_patch(Point seed) {
    std::set<GridCell> patch;
    std::vector<GridCell> open = {GridCell(0, 0)};
    while (!open.empty()) {
      const GridCell cell = open.back();
      open.pop_back();
      if (!take(seed.x + cell.second * extent_, seed.y + cell.first * extent_)) continue;
      patch.insert(cell);
      for (const GridCell& heading : kHeading) open.push_back(moved(cell, heading));
    }
    return patch;
  }

 private:
  GridCell near(double x, double y) const { return {std::floor(y / extent_ + 0.5), std::floor(x / extent_ + 0.5)}; }

  bool take(double x, double y) {
    const size_t before = tiles_.size();
    for (auto [tile, end] = tiles_.equal_range(near(x, y)); tile != end;) {
      const bool here = std::abs(tile->second.x - x) <= 1 && std::abs(tile->second.y - y) <= 1;  // Corners are rounded.
      tile = here ? tiles_.erase(tile) : std::next(tile);
    }
    return tiles_.size() < before;
  }

  double extent_;
  std::multimap<GridCell, Point> tiles_;
};

// The corners of the ring that runs along the top of `start`. It adds every top that it passes to `walked`.
std::vector<GridCell> walk_ring(const std::set<GridCell>& patch, GridCell start, std::set<GridCell>& walked) {
  std::vector<GridCell> ring;
  GridCell cell = start;
  int side = 0;
  do {
    if (side == 0) walked.insert(cell);
    const int left = (side + 3) % 4;
    const GridCell ahead = moved(cell, kHeading[side]), diagonal = moved(ahead, kHeading[left]);
    // Turning left comes first, so that two cells that meet at a corner close a hole.
    const bool turns_left = patch.contains(diagonal);
    if (!turns_left && patch.contains(ahead)) {
      cell = ahead;
      continue;
    }
    ring.push_back(moved(cell, kSideEnd[side]));
    if (turns_left) cell = diagonal;
    side = turns_left ? left : (side + 1) % 4;
  } while (cell != start || side != 0);
  return ring;
}

}  // namespace

std::vector<DrawnShape> outline_tiles(std::span<const Point> corners, double extent) {
  LooseTiles loose(corners, extent);
  std::vector<DrawnShape> shapes;
  for (const Point& seed : corners) {
    const std::set<GridCell> patch = loose.take_patch(seed);
    if (patch.empty()) continue;
    DrawnShape& shape = shapes.emplace_back();
    std::set<GridCell> walked;
    for (const GridCell& cell : patch) {  // From the top, so the outer ring comes first.
      if (patch.contains(moved(cell, {-1, 0})) || walked.contains(cell)) continue;
      Outline& outline = shape.outlines.emplace_back();
      for (const auto& [row, column] : walk_ring(patch, cell, walked))
        outline.push_back({seed.x + column * extent, seed.y + row * extent});
    }
  }
  return shapes;
}

}  // namespace milgrad
