#pragma once

#include "milgrad/tools/slide/annotation_formats.h"

namespace milgrad {

// The holes of outline_tiles()' shapes, for a format that can only subtract outlines from all regions at once. A hole
// with another region inside becomes rectangles that spare it.
std::vector<Outline> cut_outs_of(const std::vector<DrawnShape>& shapes);

}  // namespace milgrad
