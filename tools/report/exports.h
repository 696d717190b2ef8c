#pragma once

#include "milgrad/tools/report/slide_maps.h"
#include "milgrad/tools/slide/overview.h"
#include "milgrad/weights/files/whole_file.h"

// A slide's maps for QuPath, ASAP and other viewers.
namespace milgrad {

// The predicted regions. `bounds` is QuPath's origin.
void write_regions(const Destination& for_qupath, const Destination& for_asap, const SlideMaps& maps, Point bounds);

// The main layer over the tissue, as a pyramid of the whole slide from the level-0 origin. `overview` is null and
// `slide_mpp` is 0 if unknown.
void write_heat_pyramid(const Destination& destination, const SlideMaps& maps, const Overview* overview,
                        double slide_mpp);

}  // namespace milgrad
