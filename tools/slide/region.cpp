#include "milgrad/tools/slide/region.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

namespace milgrad {

// Moves a horizontal band down the region, and holds the few edges that reach into it.
class Region::Sweep {
 public:
  explicit Sweep(const std::vector<Edge>& edges) : next_(edges.begin()), end_(edges.end()) {}

  // Neither bound may move up.
  void move_to(double top, double bottom) {
    top_ = top;
    bottom_ = bottom;
    for (; next_ != end_ && next_->top.y <= bottom; ++next_) active_.push_back(*next_);
    std::erase_if(active_, [&](const Edge& edge) { return edge.bottom.y <= top; });
  }

  // Where the line at `y` enters and leaves the region, from left to right.
  std::vector<double> crossings(double y) {
    move_to(y, y);
    std::vector<double> xs;
    xs.reserve(active_.size());
    for (const Edge& edge : active_) xs.push_back(edge.x_at(y));
    std::ranges::sort(xs);
    return xs;
  }

  // The exact area inside the band for each of a row of tiles, whose left sides ascend. Each edge adds or takes away
  // what lies to its left. That is the same for all the tiles that end before it, so it is noted once and passed down
  // the row.
  std::vector<double> areas(std::span<const double> lefts, double width) const {
    std::vector<double> sums(lefts.size());
    std::vector<double> for_tiles_before(lefts.size() + 1);
    for (const Edge& edge : active_) {
      const double y0 = std::max(edge.top.y, top_);
      const double y1 = std::min(edge.bottom.y, bottom_);
      const double x0 = edge.x_at(y0);
      const double x1 = edge.x_at(y1);
      const double height = edge.direction * (y1 - y0);
      const size_t first = std::ranges::upper_bound(lefts, std::min(x0, x1) - width) - lefts.begin();
      for_tiles_before[first] += height * width;
      for (size_t i = first; i < lefts.size() && lefts[i] < std::max(x0, x1); ++i) {
        sums[i] += height * mean_clamped(x0 - lefts[i], x1 - lefts[i], width);
      }
    }
    double from_the_right = 0;
    for (int64_t i = std::ssize(lefts) - 1; i >= 0; --i) {
      from_the_right += for_tiles_before[i + 1];
      sums[i] = std::abs(sums[i] + from_the_right);
    }
    return sums;
  }

 private:
  // The mean of clamp(x, 0, width) as x goes from x0 to x1.
  static double mean_clamped(double x0, double x1, double width) {
    constexpr double kUpright = 1e-4;  // An edge that moves less than this across would make the quotient inexact.
    if (std::abs(x1 - x0) < kUpright) return std::clamp(x0, 0.0, width);
    const auto integral = [&](double x) {
      if (x <= 0) return 0.0;
      return x < width ? x * x / 2 : width * (x - width / 2);
    };
    return (integral(x1) - integral(x0)) / (x1 - x0);
  }

  std::vector<Edge>::const_iterator next_, end_;
  std::vector<Edge> active_;
  double top_ = 0, bottom_ = 0;
};

Region::Region(const std::vector<Outline>& outlines) {
  for (const Outline& outline : outlines) {
    for (size_t i = 0; i < outline.size(); ++i) {
      const Vertex &from = outline[i], &to = outline[(i + 1) % outline.size()];
      if (from.y < to.y) edges_.push_back({from, to, 1});
      if (from.y > to.y) edges_.push_back({to, from, -1});
    }
  }
  std::ranges::sort(edges_, {}, [](const Edge& edge) { return edge.top.y; });
}

double Region::area() const {
  double area = 0;
  for (const Edge& edge : edges_) area += edge.direction * (edge.bottom.y - edge.top.y) * (edge.top.x + edge.bottom.x);
  return std::abs(area) / 2;
}

double Region::area_within(Point size) const {
  Sweep sweep(edges_);
  sweep.move_to(0, size.y);
  return sweep.areas(std::array{0.0}, size.x)[0];
}

Vertex Region::far_corner() const {
  Vertex far;
  for (const Edge& edge : edges_) far = {std::max({far.x, edge.top.x, edge.bottom.x}), std::max(far.y, edge.bottom.y)};
  return far;
}

std::vector<uint8_t> Region::label_tiles(std::span<const Point> corners, double extent, double min_coverage) const {
  std::vector<size_t> order(corners.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(corners[i].y, corners[i].x); });

  constexpr double kRounding = 1e-9;
  const double least_area = min_coverage * extent * extent * (1 - kRounding);
  std::vector<uint8_t> labels(corners.size());
  Sweep sweep(edges_);
  for (size_t first = 0; first < order.size();) {
    const int64_t y = corners[order[first]].y;
    std::vector<double> lefts;
    for (size_t i = first; i < order.size() && corners[order[i]].y == y; ++i) lefts.push_back(corners[order[i]].x);
    const std::span<const size_t> row(&order[first], lefts.size());
    if (min_coverage > 0) {
      sweep.move_to(y, y + extent);
      const std::vector<double> areas = sweep.areas(lefts, extent);
      for (size_t i = 0; i < row.size(); ++i) labels[row[i]] = areas[i] >= least_area ? 1 : 0;
    } else {
      const std::vector<double> crossings = sweep.crossings(y + extent / 2);
      for (size_t i = 0; i < row.size(); ++i) {
        const int64_t to_the_left = std::ranges::upper_bound(crossings, lefts[i] + extent / 2) - crossings.begin();
        labels[row[i]] = to_the_left % 2;
      }
    }
    first += row.size();
  }
  return labels;
}

std::vector<Point> Region::tiles_inside(std::span<const Point> corners, double extent, double min_coverage) const {
  const std::vector<uint8_t> labels = label_tiles(corners, extent, min_coverage);
  std::vector<Point> inside;
  for (size_t i = 0; i < corners.size(); ++i) {
    if (labels[i] != 0) inside.push_back(corners[i]);
  }
  return inside;
}

Mask Region::rasterise(int64_t width, int64_t height, double downsample) const {
  Mask mask(static_cast<int>(std::ceil(width / downsample)), static_cast<int>(std::ceil(height / downsample)));
  Sweep sweep(edges_);
  for (int y = 0; y < mask.height; ++y) {
    const std::vector<double> xs = sweep.crossings((y + 0.5) * downsample);
    for (size_t i = 0; i + 1 < xs.size(); i += 2) {
      mask.set({y, first_pixel_from(xs[i], downsample), first_pixel_from(xs[i + 1], downsample)});
    }
  }
  return mask;
}

Outline ellipse_outline(Vertex centre, double radius_x, double radius_y) {
  constexpr size_t kVertices = 128;  // These lose 0.04 % of the area.
  Outline outline(kVertices);
  for (size_t i = 0; i < outline.size(); ++i) {
    const double angle = 2 * std::numbers::pi * i / outline.size();
    outline[i] = {centre.x + radius_x * std::cos(angle), centre.y + radius_y * std::sin(angle)};
  }
  return outline;
}

}  // namespace milgrad
