#pragma once

#define GEOS_USE_ONLY_R_API
#include <geos_c.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "milgrad/tools/slide/region.h"

namespace milgrad {

// An upright rectangle, from its least x and y to its greatest.
struct BoundingBox {
  static BoundingBox of(std::span<const Vertex> vertices);  // There must be at least one.
  Vertex low, high;
};

// The few polygon operations that annotations need, with ownership and errors in C++'s terms.
class Geos {
 public:
  struct Destroy {
    void operator()(GEOSGeometry* geometry) const { GEOSGeom_destroy_r(context, geometry); }
    void operator()(GEOSSTRtree* tree) const { GEOSSTRtree_destroy_r(context, tree); }
    void operator()(const GEOSPreparedGeometry* prepared) const { GEOSPreparedGeom_destroy_r(context, prepared); }
    GEOSContextHandle_t context;
  };
  using Area = std::unique_ptr<GEOSGeometry, Destroy>;

  // Finds, among many boxes, those that meet a given one.
  class BoxIndex {
   public:
    BoxIndex(const Geos& geos, std::span<const BoundingBox> boxes);
    const std::vector<size_t>& meeting(const BoundingBox& box);  // Their indices, which last until the next call.

   private:
    const Geos& geos_;
    std::vector<size_t> indices_;  // The tree's items point into these.
    std::vector<size_t> found_;
    std::unique_ptr<GEOSSTRtree, Destroy> tree_;
  };

  // What an outline goes round, indexed for testing many points.
  class Enclosure {
   public:
    Enclosure(const Geos& geos, const Outline& outline);
    bool holds(Vertex vertex) const;

   private:
    const Geos& geos_;
    Area area_;
    std::unique_ptr<const GEOSPreparedGeometry, Destroy> prepared_;
  };

  explicit Geos(std::string file);  // Errors name the file.
  Geos(const Geos&) = delete;
  Geos& operator=(const Geos&) = delete;
  ~Geos();

  const std::string& file() const { return file_; }

  Area enclosed_by(Outline outline) const;
  Area unite(std::vector<Area> areas) const;
  Area subtract(Area from, std::vector<Area> areas) const;
  std::vector<Outline> outlines_of(const Area& area) const;  // Outer ones run clockwise, and holes the other way.

 private:
  Area own(GEOSGeometry* geometry) const;
  Area diagonal_of(const BoundingBox& box) const;
  Outline outline_of(const GEOSGeometry* ring) const;

  std::string file_;
  mutable std::string error_;  // GEOS writes it during any call.
  GEOSContextHandle_t context_ = GEOS_init_r();
  GEOSMakeValidParams* repair_ = GEOSMakeValidParams_create_r(context_);
};

}  // namespace milgrad
