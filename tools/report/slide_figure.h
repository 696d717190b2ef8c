#pragma once

#include "milgrad/tools/report/slide_page.h"

// A slide's still pictures. Its maps must have a layer.
namespace milgrad {

// Their background: the part of the slide that has tiles. It is cut from `overview` if that is sharp enough.
Overview tissue_close_up(const Slide& slide, const Overview& overview, const SlideMaps& maps);
// The same for a slide whose file was not found.
Overview plain_close_up(const SlideMaps& maps);

// The verdict, over panels of the tissue and of each map, with their legends.
Image slide_figure(const SlidePage& page, const Overview& background);
inline constexpr Rgb kPanelEdge{190, 195, 205};  // A line of one pixel just outside of each panel's picture.

// The main map, small and without words.
Image slide_preview(const SlidePage& page, const Overview& background);

}  // namespace milgrad
