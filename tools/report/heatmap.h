#pragma once

#include <span>

#include "milgrad/tools/report/heat_layer.h"
#include "milgrad/tools/slide/overview.h"
#include "milgrad/tools/slide/region.h"

// Paints maps and outlines over a picture of the tissue.
namespace milgrad {

// An outline that someone drew on the slide.
struct PageOutline {
  Outline vertices;
  bool cut_out = false;
};

// One layer over the background, on the background's own pixels. Of the cells that share a pixel, the one with the most
// opaque tint gets it, so a small lesion still shows on a large slide.
Image paint_layer(const Overview& background, std::span<const Point> cells, double side, const HeatLayer& layer);

// Annotations are black on white, and dashed if they are cut-outs. Predicted regions are a green band, which
// still shows where an annotation runs along it. `view` says where on the slide `picture` lies.
void draw_outlines(Image& picture, const Overview& view, std::span<const PageOutline> annotation,
                   std::span<const Outline> regions);

// The part of the slide that holds the cells, with a margin. There must be a cell.
SlidePart tissue_part(std::span<const Point> cells, double side, Point slide_size);

// Stands in for the slide's picture when only the cells' places are known.
Overview plain_background(std::span<const Point> cells, double side, double downsample, const SlidePart& part);
inline constexpr Rgb kPlainTissue{215, 215, 215};

}  // namespace milgrad
