#include "milgrad/tools/slide/geos.h"

#include <algorithm>
#include <array>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr int kTreeNodeCapacity = 10;  // GEOS's own default.

}  // namespace

BoundingBox BoundingBox::of(std::span<const Vertex> vertices) {
  BoundingBox box{vertices[0], vertices[0]};
  for (const auto& [x, y] : vertices) {
    box.low = {std::min(box.low.x, x), std::min(box.low.y, y)};
    box.high = {std::max(box.high.x, x), std::max(box.high.y, y)};
  }
  return box;
}

Geos::BoxIndex::BoxIndex(const Geos& geos, std::span<const BoundingBox> boxes)
    : geos_(geos),
      indices_(boxes.size()),
      tree_(GEOSSTRtree_create_r(geos.context_, kTreeNodeCapacity), Destroy{geos.context_}) {
  for (size_t i = 0; i < boxes.size(); ++i) {
    indices_[i] = i;
    GEOSSTRtree_insert_r(geos.context_, tree_.get(), geos.diagonal_of(boxes[i]).get(), &indices_[i]);
  }
}

const std::vector<size_t>& Geos::BoxIndex::meeting(const BoundingBox& box) {
  const auto collect = [](void* index, void* found) {
    static_cast<std::vector<size_t>*>(found)->push_back(*static_cast<const size_t*>(index));
  };
  found_.clear();
  GEOSSTRtree_query_r(geos_.context_, tree_.get(), geos_.diagonal_of(box).get(), collect, &found_);
  return found_;
}

Geos::Enclosure::Enclosure(const Geos& geos, const Outline& outline)
    : geos_(geos),
      area_(geos.enclosed_by(outline)),
      prepared_(GEOSPrepare_r(geos.context_, area_.get()), Destroy{geos.context_}) {
  require(prepared_ != nullptr, "{}: cannot index an outline: {}", geos.file_, geos.error_);
}

bool Geos::Enclosure::holds(Vertex vertex) const {
  constexpr char kFailed = 2;
  const Area point = geos_.own(GEOSGeom_createPointFromXY_r(geos_.context_, vertex.x, vertex.y));
  const char answer = GEOSPreparedIntersects_r(geos_.context_, prepared_.get(), point.get());
  require(answer != kFailed, "{}: cannot place an outline: {}", geos_.file_, geos_.error_);
  return answer == 1;
}

Geos::Geos(std::string file) : file_(std::move(file)) {
  GEOSContext_setErrorMessageHandler_r(
      context_, [](const char* message, void* to) { *static_cast<std::string*>(to) = message; }, &error_);
  // Keeps all that a self-crossing outline goes round. The default would make a hole where it loops twice.
  GEOSMakeValidParams_setMethod_r(context_, repair_, GEOS_MAKE_VALID_STRUCTURE);
  GEOSMakeValidParams_setKeepCollapsed_r(context_, repair_, /*keepCollapsed=*/0);
}

Geos::~Geos() {
  GEOSMakeValidParams_destroy_r(context_, repair_);
  GEOS_finish_r(context_);
}

Geos::Area Geos::enclosed_by(Outline outline) const {
  if (outline.size() < 3) return own(GEOSGeom_createEmptyPolygon_r(context_));
  outline.push_back(outline.front());
  GEOSCoordSequence* vertices =
      GEOSCoordSeq_copyFromBuffer_r(context_, &outline[0].x, outline.size(), /*hasZ=*/0, /*hasM=*/0);
  Area ring = own(GEOSGeom_createLinearRing_r(context_, vertices));
  const Area polygon = own(GEOSGeom_createPolygon_r(context_, ring.release(), nullptr, 0));
  return own(GEOSMakeValidWithParams_r(context_, polygon.get(), repair_));
}

Geos::Area Geos::unite(std::vector<Area> areas) const {
  if (areas.size() == 1) return std::move(areas[0]);
  std::vector<GEOSGeometry*> parts(areas.size());
  std::ranges::transform(areas, parts.begin(), [](Area& area) { return area.release(); });
  const Area all = own(GEOSGeom_createCollection_r(context_, GEOS_GEOMETRYCOLLECTION, parts.data(), parts.size()));
  return own(GEOSUnaryUnion_r(context_, all.get()));
}

Geos::Area Geos::subtract(Area from, std::vector<Area> areas) const {
  if (areas.empty()) return from;
  return own(GEOSDifference_r(context_, from.get(), unite(std::move(areas)).get()));
}

std::vector<Outline> Geos::outlines_of(const Area& area) const {
  GEOSNormalize_r(context_, area.get());
  std::vector<Outline> outlines;
  for (int i = 0; i < GEOSGetNumGeometries_r(context_, area.get()); ++i) {
    const GEOSGeometry* polygon = GEOSGetGeometryN_r(context_, area.get(), i);
    if (GEOSGeomTypeId_r(context_, polygon) != GEOS_POLYGON) continue;
    outlines.push_back(outline_of(GEOSGetExteriorRing_r(context_, polygon)));
    for (int hole = 0; hole < GEOSGetNumInteriorRings_r(context_, polygon); ++hole) {
      outlines.push_back(outline_of(GEOSGetInteriorRingN_r(context_, polygon, hole)));
    }
  }
  return outlines;
}

Geos::Area Geos::own(GEOSGeometry* geometry) const {
  require(geometry != nullptr, "{}: cannot combine the outlines: {}", file_, error_);
  return {geometry, Destroy{context_}};
}

// GEOS's tree takes a geometry, and keeps only its box.
Geos::Area Geos::diagonal_of(const BoundingBox& box) const {
  const std::array ends{box.low.x, box.low.y, box.high.x, box.high.y};
  return own(GEOSGeom_createLineString_r(
      context_, GEOSCoordSeq_copyFromBuffer_r(context_, ends.data(), /*size=*/2, /*hasZ=*/0, /*hasM=*/0)));
}

Outline Geos::outline_of(const GEOSGeometry* ring) const {
  Outline outline(GEOSGetNumCoordinates_r(context_, ring));
  if (outline.empty()) return outline;
  GEOSCoordSeq_copyToBuffer_r(context_, GEOSGeom_getCoordSeq_r(context_, ring), &outline[0].x, /*hasZ=*/0, /*hasM=*/0);
  return outline;
}

}  // namespace milgrad
