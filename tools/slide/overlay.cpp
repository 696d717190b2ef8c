// GEOS looks for each hole's polygon among all the others, and then walks that polygon's outline. Given a whole slide's
// shapes, its time grows with their square. So it is given one cluster of outlines at a time.
#include "milgrad/tools/slide/overlay.h"

#include <algorithm>
#include <map>

#include "milgrad/tools/slide/outline_clusters.h"

namespace milgrad {
namespace {

constexpr double kFrameMargin = 1;

using Areas = std::vector<Geos::Area>;

// Where an outline came from. A shape is known by the index of its outer outline.
struct OutlineSource {
  size_t layer, shape;
  bool negative;
};

class ClusterOverlay {
 public:
  ClusterOverlay(const std::vector<ShapeLayer>& layers, const std::string& file) : layers_(layers), geos_(file) {
    for (size_t layer = 0; layer < layers.size(); ++layer) {
      for (const DrawnShape& shape : layers[layer].shapes) add_shape(shape, layer);
    }
  }

  Region region() const {
    std::vector<Outline> borders;
    for (const OutlineCluster& cluster : cluster_outlines(geos_, outlines_)) {
      for (Outline& border : borders_in(cluster)) borders.push_back(std::move(border));
    }
    return Region(borders);
  }

 private:
  struct Parts {
    Areas added, removed;
  };

  void add_shape(const DrawnShape& shape, size_t layer) {
    if (shape.outlines[0].empty()) return;
    const OutlineSource source{.layer = layer, .shape = outlines_.size(), .negative = shape.negative};
    for (const Outline& outline : shape.outlines) {
      if (outline.empty()) continue;
      outlines_.push_back(outline);
      sources_.push_back(source);
    }
  }

  // A rectangle a little larger than the cluster.
  Outline frame_of(const OutlineCluster& cluster) const {
    Outline corners;
    for (const size_t member : cluster.members) {
      const BoundingBox box = BoundingBox::of(outlines_[member]);
      corners.push_back({box.low.x - kFrameMargin, box.low.y - kFrameMargin});
      corners.push_back({box.high.x + kFrameMargin, box.high.y + kFrameMargin});
    }
    const auto [low, high] = BoundingBox::of(corners);
    return {low, {high.x, low.y}, high, {low.x, high.y}};
  }

  // The region's borders that run along the cluster's outlines. Near these, an outline around the cluster covers
  // everything, so a small frame can stand in for it.
  std::vector<Outline> borders_in(const OutlineCluster& cluster) const {
    const Outline frame = frame_of(cluster);
    std::map<size_t, Parts> shapes;
    const auto add = [&](size_t index, const Outline& outline) {
      const size_t shape = sources_[index].shape;
      Areas& areas = index == shape ? shapes[shape].added : shapes[shape].removed;
      areas.push_back(geos_.enclosed_by(outline));
    };
    for (const size_t index : cluster.members) add(index, outlines_[index]);
    for (const size_t index : cluster.around) add(index, frame);

    const Geos::Area area = combine(std::move(shapes));
    if (!area) return {};
    std::vector<Outline> borders = geos_.outlines_of(area);
    const auto is_frame = [&](const Outline& border) {
      return !border.empty() && BoundingBox::of(border).low.x < frame[0].x + kFrameMargin / 2;
    };
    std::erase_if(borders, is_frame);
    return borders;
  }

  // Shapes make layers, and layers make the region. It is null if nothing is added.
  Geos::Area combine(std::map<size_t, Parts> shapes) const {
    std::map<size_t, Parts> layers;
    for (auto& [shape, parts] : shapes) {
      const OutlineSource& source = sources_[shape];
      Parts& layer = layers[source.layer];
      add_area_of(std::move(parts), source.negative ? layer.removed : layer.added);
    }
    Parts whole;
    for (auto& [layer, parts] : layers) {
      add_area_of(std::move(parts), layers_[layer].cuts_out ? whole.removed : whole.added);
    }
    return area_of(std::move(whole));
  }

  Geos::Area area_of(Parts parts) const {
    if (parts.added.empty()) return {};
    return geos_.subtract(geos_.unite(std::move(parts.added)), std::move(parts.removed));
  }

  void add_area_of(Parts parts, Areas& areas) const {
    Geos::Area area = area_of(std::move(parts));
    if (area) areas.push_back(std::move(area));
  }

  const std::vector<ShapeLayer>& layers_;
  Geos geos_;
  std::vector<Outline> outlines_;
  std::vector<OutlineSource> sources_;  // One for each outline.
};

}  // namespace

Region overlay(const std::vector<ShapeLayer>& layers, const std::string& file) {
  return ClusterOverlay(layers, file).region();
}

}  // namespace milgrad
