#include "milgrad/tools/slide/outline_clusters.h"

#include <array>
#include <map>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/disjoint_sets.h"

namespace milgrad {
namespace {

// GEOS's time and memory grow with the crossings, of which n edges can have n², and with the pairs that it must test.
constexpr int64_t kMaxCrossings = 20'000;
constexpr int64_t kMaxNearPairs = 2'000'000;
constexpr int64_t kNearPairsAnEdge = 50;
// n outlines, each inside the last, would make n² pairs. Past this mean depth, all are left in one cluster.
constexpr size_t kMaxMeanDepth = 8;

struct DrawnEdge {
  bool separates(const DrawnEdge& other) const {
    const auto side = [&](Vertex at) { return (to.x - from.x) * (at.y - from.y) - (to.y - from.y) * (at.x - from.x); };
    return side(other.from) * side(other.to) < 0;
  }
  Vertex from, to;
  size_t outline;
};

std::vector<DrawnEdge> edges_of(const std::vector<Outline>& outlines) {
  std::vector<DrawnEdge> edges;
  for (size_t index = 0; index < outlines.size(); ++index) {
    const Outline& outline = outlines[index];
    for (size_t i = 0; i < outline.size(); ++i) {
      const Vertex next = outline[(i + 1) % outline.size()];
      if (next != outline[i]) edges.push_back({outline[i], next, index});
    }
  }
  return edges;
}

// Two outlines are joined if the boxes of any two of their edges meet. A set's boxes then make one connected patch that
// no other outline enters, which is why one vertex shows on which side of such an outline the whole set lies.
DisjointSets join_near_outlines(const Geos& geos, const std::vector<Outline>& outlines) {
  const std::vector<DrawnEdge> edges = edges_of(outlines);
  std::vector<BoundingBox> boxes;
  boxes.reserve(edges.size());
  for (const DrawnEdge& edge : edges) boxes.push_back(BoundingBox::of(std::array{edge.from, edge.to}));
  Geos::BoxIndex index(geos, boxes);

  const int64_t most_near = kMaxNearPairs + kNearPairsAnEdge * std::ssize(edges);
  int64_t near = 0;
  int64_t crossings = 0;
  DisjointSets sets(outlines.size());
  for (size_t i = 0; i < edges.size(); ++i) {
    for (const size_t j : index.meeting(boxes[i])) {
      if (j >= i) continue;  // Each pair counts once.
      ++near;
      if (edges[i].separates(edges[j]) && edges[j].separates(edges[i])) ++crossings;
      sets.join(edges[i].outline, edges[j].outline);
    }
    require(crossings <= kMaxCrossings, "{}: its outlines are over the limit of {} crossings", geos.file(),
            kMaxCrossings);
    require(near <= most_near, "{}: its outlines are over the limit of {} pairs of edges that run close together",
            geos.file(), most_near);
  }
  return sets;
}

}  // namespace

std::vector<OutlineCluster> cluster_outlines(const Geos& geos, const std::vector<Outline>& outlines) {
  DisjointSets sets = join_near_outlines(geos, outlines);
  std::vector<size_t> all(outlines.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<BoundingBox> boxes;
  boxes.reserve(outlines.size());
  for (const Outline& outline : outlines) boxes.push_back(BoundingBox::of(outline));
  Geos::BoxIndex index(geos, boxes);

  std::map<size_t, Geos::Enclosure> enclosures;  // Each is made when it is first needed.
  size_t tests = 0;
  std::vector<OutlineCluster> clusters;
  for (const std::vector<size_t>& members : sets.group(all)) {
    OutlineCluster cluster{.members = members};
    const Vertex vertex = outlines[members[0]][0];
    for (const size_t other : index.meeting({vertex, vertex})) {
      if (sets.root(other) == sets.root(members[0])) continue;
      ++tests;
      if (tests > kMaxMeanDepth * outlines.size()) return {{.members = all}};
      enclosures.try_emplace(other, geos, outlines[other]);
      if (enclosures.at(other).holds(vertex)) cluster.around.push_back(other);
    }
    clusters.push_back(std::move(cluster));
  }
  return clusters;
}

}  // namespace milgrad
