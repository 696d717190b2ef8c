#include "milgrad/tools/slide/annotations.h"

#define GEOS_USE_ONLY_R_API
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <geos_c.h>

#include <algorithm>
#include <memory>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/annotation_formats.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

constexpr int64_t kMaxCrossings = 20'000;
constexpr int64_t kMaxNearPairs = 2'000'000;
constexpr int64_t kNearPairsAnEdge = 50;
constexpr int kTreeNodeCapacity = 10;  // GEOS's own default.

struct DrawnEdge {
  bool separates(const DrawnEdge& other) const {
    const auto side = [&](Vertex at) { return (to.x - from.x) * (at.y - from.y) - (to.y - from.y) * (at.x - from.x); };
    return side(other.from) * side(other.to) < 0;
  }
  Vertex from, to;
};

// The few polygon operations that annotations need, with ownership and errors in C++'s terms.
class Geos {
 public:
  struct Destroy {
    void operator()(GEOSGeometry* geometry) const { GEOSGeom_destroy_r(context, geometry); }
    GEOSContextHandle_t context;
  };
  using Area = std::unique_ptr<GEOSGeometry, Destroy>;

  explicit Geos(std::string file) : file_(std::move(file)) {
    GEOSContext_setErrorMessageHandler_r(
        context_, [](const char* message, void* to) { *static_cast<std::string*>(to) = message; }, &error_);
    // Keeps all that a self-crossing outline goes round. The default would make a hole where it loops twice.
    GEOSMakeValidParams_setMethod_r(context_, repair_, GEOS_MAKE_VALID_STRUCTURE);
    GEOSMakeValidParams_setKeepCollapsed_r(context_, repair_, /*keepCollapsed=*/0);
  }
  Geos(const Geos&) = delete;
  Geos& operator=(const Geos&) = delete;
  ~Geos() {
    GEOSMakeValidParams_destroy_r(context_, repair_);
    GEOS_finish_r(context_);
  }

  // GEOS's time and memory grow with the crossings, of which n edges can have n², and with the pairs that it must test.
  void refuse_tangles(const std::vector<DrawnShape>& shapes) {
    std::vector<DrawnEdge> edges;
    for (const DrawnShape& shape : shapes) {
      for (const Outline& outline : shape.outlines) {
        for (size_t i = 0; i < outline.size(); ++i) {
          const Vertex next = outline[(i + 1) % outline.size()];
          if (next != outline[i]) edges.push_back({outline[i], next});
        }
      }
    }
    const auto line_of = [&](const DrawnEdge& edge) {
      const std::array ends{edge.from.x, edge.from.y, edge.to.x, edge.to.y};
      return own(GEOSGeom_createLineString_r(
          context_, GEOSCoordSeq_copyFromBuffer_r(context_, ends.data(), /*size=*/2, /*hasZ=*/0, /*hasM=*/0)));
    };
    const auto destroy = [&](GEOSSTRtree* tree) { GEOSSTRtree_destroy_r(context_, tree); };
    const std::unique_ptr<GEOSSTRtree, decltype(destroy)> tree(GEOSSTRtree_create_r(context_, kTreeNodeCapacity),
                                                               destroy);
    for (DrawnEdge& edge : edges) GEOSSTRtree_insert_r(context_, tree.get(), line_of(edge).get(), &edge);
    struct Tally {
      const DrawnEdge* edge = nullptr;
      int64_t near = 0, crossings = 0;
    } tally;
    const auto meet = [](void* item, void* state) {
      const auto* other = static_cast<const DrawnEdge*>(item);
      auto& [edge, near, crossings] = *static_cast<Tally*>(state);
      if (other >= edge) return;  // Each pair counts once.
      ++near;
      if (edge->separates(*other) && other->separates(*edge)) ++crossings;
    };
    const int64_t most_near = kMaxNearPairs + kNearPairsAnEdge * std::ssize(edges);
    for (const DrawnEdge& edge : edges) {
      tally.edge = &edge;
      GEOSSTRtree_query_r(context_, tree.get(), line_of(edge).get(), meet, &tally);
      require(tally.crossings <= kMaxCrossings, "{}: its outlines are over the limit of {} crossings", file_,
              kMaxCrossings);
      require(tally.near <= most_near,
              "{}: its outlines are over the limit of {} pairs of edges that run close together", file_, most_near);
    }
  }

  Area area_of(const DrawnShape& shape) {
    std::vector<Area> holes;
    for (size_t i = 1; i < shape.outlines.size(); ++i) holes.push_back(enclosed_by(shape.outlines[i]));
    return subtract(enclosed_by(shape.outlines[0]), std::move(holes));
  }

  Area unite(std::vector<Area> areas) {
    if (areas.size() == 1) return std::move(areas[0]);
    std::vector<GEOSGeometry*> parts(areas.size());
    std::ranges::transform(areas, parts.begin(), [](Area& area) { return area.release(); });
    const Area all = own(GEOSGeom_createCollection_r(context_, GEOS_GEOMETRYCOLLECTION, parts.data(), parts.size()));
    return own(GEOSUnaryUnion_r(context_, all.get()));
  }

  Area subtract(Area from, std::vector<Area> areas) {
    if (areas.empty()) return from;
    return own(GEOSDifference_r(context_, from.get(), unite(std::move(areas)).get()));
  }

  Region region_of(const Area& area) {
    GEOSNormalize_r(context_, area.get());  // Outer rings clockwise, holes the other way.
    std::vector<Outline> outlines;
    for (int i = 0; i < GEOSGetNumGeometries_r(context_, area.get()); ++i) {
      const GEOSGeometry* polygon = GEOSGetGeometryN_r(context_, area.get(), i);
      if (GEOSGeomTypeId_r(context_, polygon) != GEOS_POLYGON) continue;
      outlines.push_back(outline_of(GEOSGetExteriorRing_r(context_, polygon)));
      for (int hole = 0; hole < GEOSGetNumInteriorRings_r(context_, polygon); ++hole) {
        outlines.push_back(outline_of(GEOSGetInteriorRingN_r(context_, polygon, hole)));
      }
    }
    return Region(outlines);
  }

 private:
  Area own(GEOSGeometry* geometry) const {
    require(geometry != nullptr, "{}: cannot combine the outlines: {}", file_, error_);
    return {geometry, Destroy{context_}};
  }

  Area enclosed_by(Outline outline) {
    if (outline.size() < 3) return own(GEOSGeom_createEmptyPolygon_r(context_));
    outline.push_back(outline.front());
    GEOSCoordSequence* vertices =
        GEOSCoordSeq_copyFromBuffer_r(context_, &outline[0].x, outline.size(), /*hasZ=*/0, /*hasM=*/0);
    Area ring = own(GEOSGeom_createLinearRing_r(context_, vertices));
    const Area polygon = own(GEOSGeom_createPolygon_r(context_, ring.release(), nullptr, 0));
    return own(GEOSMakeValidWithParams_r(context_, polygon.get(), repair_));
  }

  Outline outline_of(const GEOSGeometry* ring) {
    Outline outline(GEOSGetNumCoordinates_r(context_, ring));
    if (outline.empty()) return outline;
    GEOSCoordSeq_copyToBuffer_r(context_, GEOSGeom_getCoordSeq_r(context_, ring), &outline[0].x, /*hasZ=*/0,
                                /*hasM=*/0);
    return outline;
  }

  std::string file_, error_;
  GEOSContextHandle_t context_ = GEOS_init_r();
  GEOSMakeValidParams* repair_ = GEOSMakeValidParams_create_r(context_);
};

void require_known_groups(const std::filesystem::path& path, const std::vector<DrawnShape>& shapes,
                          const GroupRoles& roles) {
  std::set<std::string> found, unknown;
  for (const DrawnShape& shape : shapes) {
    found.insert(shape.group);
    if (!roles.find(shape.group)) unknown.insert(shape.group);
  }
  if (unknown.empty()) return;
  fail<UsageError>(
      "{}: unknown annotation group {:?} (groups found: {:?}); give each a role with "
      "--group NAME=inside, NAME=cutout or NAME=ignore",
      path.string(), fmt::join(unknown, ", "), fmt::join(found, ", "));
}

std::vector<std::filesystem::path> annotation_files(const std::filesystem::path& folder) {
  require(is_directory(folder), "{}: no such folder of annotations", folder.string());
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string extension = folded(entry.path().extension().string());
    const bool hidden = entry.path().filename().string().starts_with('.');
    if (!hidden && (extension == ".xml" || extension == ".geojson" || extension == ".json")) files.push_back(entry);
  }
  std::ranges::sort(files);
  return files;
}

// QuPath's export scripts keep the slide's own extension.
std::vector<std::string> annotated_ids(const std::vector<std::filesystem::path>& files) {
  std::vector<std::string> ids(files.size());
  std::ranges::transform(files, ids.begin(), [](const auto& file) { return slide_id_of(file.stem()); });
  return ids;
}

}  // namespace

GroupRoles::GroupRoles(const std::vector<std::string>& assignments) {
  for (const char* name : {"_0", "_1", "tumor", "tumour", "metastases"}) roles_[name] = GroupRole::kInside;
  for (const char* name : {"_2", "exclusion", "normal"}) roles_[name] = GroupRole::kCutOut;
  const std::map<std::string, GroupRole> words{
      {"inside", GroupRole::kInside}, {"cutout", GroupRole::kCutOut}, {"ignore", GroupRole::kIgnore}};
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.rfind('=');
    const auto role = equals == std::string::npos ? words.end() : words.find(folded(assignment.substr(equals + 1)));
    if (role == words.end()) {
      fail<UsageError>("--group \"{}\" should be NAME=inside, NAME=cutout or NAME=ignore", assignment);
    }
    roles_[folded(assignment.substr(0, equals))] = role->second;
  }
}

std::optional<GroupRole> GroupRoles::find(const std::string& group) const {
  for (const std::string& name : {folded(group), std::string("*")}) {
    if (const auto role = roles_.find(name); role != roles_.end()) return role->second;
  }
  return std::nullopt;
}

Region read_region(const std::filesystem::path& path, const GroupRoles& roles, Point bounds_offset) {
  std::vector<DrawnShape> shapes = read_shapes(path, bounds_offset);
  require_known_groups(path, shapes, roles);
  std::erase_if(shapes, [&](const DrawnShape& shape) { return roles.find(shape.group) == GroupRole::kIgnore; });

  Geos geos(path);
  geos.refuse_tangles(shapes);
  struct Group {
    std::vector<Geos::Area> drawn, holes;
  };
  std::map<std::string, Group> groups;
  for (const DrawnShape& shape : shapes) {
    Group& group = groups[folded(shape.group)];
    std::vector<Geos::Area>& areas = shape.negative ? group.holes : group.drawn;
    areas.push_back(geos.area_of(shape));
  }
  std::vector<Geos::Area> inside, cut_out;
  for (auto& [name, group] : groups) {
    if (group.drawn.empty()) {  // A layer of negative regions alone can only be meant for the other layers.
      cut_out.push_back(geos.unite(std::move(group.holes)));
    } else {
      std::vector<Geos::Area>& areas = roles.find(name) == GroupRole::kInside ? inside : cut_out;
      areas.push_back(geos.subtract(geos.unite(std::move(group.drawn)), std::move(group.holes)));
    }
  }
  if (inside.empty()) return {};
  return geos.region_of(geos.subtract(geos.unite(std::move(inside)), std::move(cut_out)));
}

void require_on_slide(const Region& region, Point slide_size, const std::filesystem::path& file) {
  if (region.area_within(slide_size) >= region.area() / 2) return;
  fail(
      "{}: its outlines lie off the slide: they reach ({:.0f}, {:.0f}), and the slide has {} x {} pixels. Were they "
      "drawn on another slide, or at another scale?",
      file.string(), region.far_corner().x, region.far_corner().y, slide_size.x, slide_size.y);
}

AnnotationFolder::AnnotationFolder(const std::filesystem::path& folder)
    : files_(annotation_files(folder)), index_(folder, annotated_ids(files_)) {}

std::optional<std::filesystem::path> AnnotationFolder::find(const std::string& slide_id) const {
  const std::vector<size_t> found = index_.find(slide_id);
  if (found.size() > 1) {
    fail("slide {} has two annotation files, {} and {}; remove one", slide_id, files_[found[0]].string(),
         files_[found[1]].string());
  }
  return found.empty() ? std::nullopt : std::optional(files_[found[0]]);
}

}  // namespace milgrad
