#pragma once

#include "milgrad/tools/report/slide_maps.h"

// A slide's maps for QuPath, ASAP and other viewers.
namespace milgrad {

// Writes regions.geojson and regions.xml: the cells with a tile probability of 0.5 or more or, from a model without
// one, with half of kEvidenceRange. `bounds` is QuPath's origin.
void write_regions(const std::filesystem::path& folder, const SlideMaps& maps, Point bounds);

// The main layer as a pyramid over the whole slide, from the level-0 origin. `slide_mpp` is 0 if unknown.
void write_heat_pyramid(const std::filesystem::path& path, const SlideMaps& maps, double slide_mpp);

}  // namespace milgrad
