#include "milgrad/tools/report/cut_outs.h"

#include <algorithm>
#include <set>

namespace milgrad {
namespace {

struct RingBounds {
  double left, top, right, bottom;

  static RingBounds of(const Outline& ring) {
    const auto [leftmost, rightmost] = std::ranges::minmax(ring, {}, &Vertex::x);
    const auto [highest, lowest] = std::ranges::minmax(ring, {}, &Vertex::y);
    return {leftmost.x, highest.y, rightmost.x, lowest.y};
  }

  bool holds(const RingBounds& other) const {
    return left < other.left && top < other.top && other.right < right && other.bottom < bottom;
  }
};

enum class RingKind { kHole, kIsland };

struct UprightEdge {
  double x, top, bottom;
  RingKind ring;
};

void add_upright_edges(const Outline& ring, RingKind kind, std::vector<UprightEdge>& edges) {
  for (size_t i = 0; i < ring.size(); ++i) {
    const Vertex& from = ring[i];
    const Vertex& to = ring[(i + 1) % ring.size()];
    if (from.y != to.y) edges.push_back({from.x, std::min(from.y, to.y), std::max(from.y, to.y), kind});
  }
}

// Cuts the hole into bands at the height of each corner, and keeps the stretches of a band that are on no island.
void add_rectangles(std::vector<UprightEdge> edges, std::vector<Outline>& cut_outs) {
  std::ranges::sort(edges, {}, &UprightEdge::x);
  std::set<double> heights;
  for (const UprightEdge& edge : edges) heights.insert({edge.top, edge.bottom});
  double top = *heights.begin();
  heights.erase(top);
  for (const double bottom : heights) {
    bool in_hole = false;
    bool on_island = false;
    double left = 0;
    for (const UprightEdge& edge : edges) {
      if (edge.top > top || edge.bottom < bottom) continue;
      if (in_hole && !on_island) cut_outs.push_back({{left, top}, {edge.x, top}, {edge.x, bottom}, {left, bottom}});
      if (edge.ring == RingKind::kHole) {
        in_hole = !in_hole;
      } else {
        on_island = !on_island;
      }
      left = edge.x;
    }
    top = bottom;
  }
}

}  // namespace

std::vector<Outline> cut_outs_of(const std::vector<DrawnShape>& shapes) {
  std::vector<RingBounds> bounds(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) bounds[i] = RingBounds::of(shapes[i].outlines[0]);
  std::vector<Outline> cut_outs;
  for (const DrawnShape& shape : shapes) {
    for (const Outline& hole : std::span(shape.outlines).subspan(1)) {
      const RingBounds around = RingBounds::of(hole);
      std::vector<UprightEdge> edges;
      for (size_t other = 0; other < shapes.size(); ++other) {
        if (!around.holds(bounds[other])) continue;
        for (const Outline& ring : shapes[other].outlines) add_upright_edges(ring, RingKind::kIsland, edges);
      }
      if (edges.empty()) {
        cut_outs.push_back(hole);
        continue;
      }
      add_upright_edges(hole, RingKind::kHole, edges);
      add_rectangles(std::move(edges), cut_outs);
    }
  }
  return cut_outs;
}

}  // namespace milgrad
