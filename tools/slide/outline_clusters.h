#pragma once

#include "milgrad/tools/slide/geos.h"

namespace milgrad {

// Outlines that may touch one another, and touch no other. Each other outline holds all of the members or none.
struct OutlineCluster {
  std::vector<size_t> members;  // In ascending order.
  std::vector<size_t> around;   // The outlines that hold them.
};

// Puts each outline, by its index, in one cluster. None may be empty. It fails if they are too tangled to combine.
std::vector<OutlineCluster> cluster_outlines(const Geos& geos, const std::vector<Outline>& outlines);

}  // namespace milgrad
