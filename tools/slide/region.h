#pragma once

#include <span>
#include <vector>

#include "milgrad/tools/slide/image.h"
#include "milgrad/tools/slide/mask.h"

namespace milgrad {

// A closed outline in level-0 pixels. The last vertex joins the first.
struct Vertex {
  double x = 0, y = 0;
  bool operator==(const Vertex&) const = default;
};
using Outline = std::vector<Vertex>;

// An area of a slide.
class Region {
 public:
  Region() = default;
  // No outlines may cross, and holes must run the other way round from the outlines that hold them.
  explicit Region(const std::vector<Outline>& outlines);

  bool empty() const { return edges_.empty(); }
  double area() const;
  double area_within(Point size) const;  // From the origin to there.
  Vertex far_corner() const;             // The largest x and y, and at least 0.

  // 1 for each tile whose centre is inside or, given a positive `min_coverage`, that has that share of its area inside.
  std::vector<uint8_t> label_tiles(std::span<const Point> corners, double extent, double min_coverage = 0) const;
  // The tiles that label_tiles marks, in their order.
  std::vector<Point> tiles_inside(std::span<const Point> corners, double extent, double min_coverage = 0) const;

  // A mask over `width` x `height` level-0 pixels, set where a mask pixel's centre is inside.
  Mask rasterise(int64_t width, int64_t height, double downsample) const;

 private:
  struct Edge {
    double x_at(double y) const { return top.x + (bottom.x - top.x) * ((y - top.y) / (bottom.y - top.y)); }
    Vertex top, bottom;
    double direction;  // 1 if the outline runs down it, else -1.
  };
  class Sweep;

  std::vector<Edge> edges_;  // By top.y, without the level ones.
};

Outline ellipse_outline(Vertex centre, double radius_x, double radius_y);

}  // namespace milgrad
