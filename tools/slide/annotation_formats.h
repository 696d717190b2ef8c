#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "milgrad/tools/slide/region.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {

// One drawn area, as its file gives it: it may cross itself and overlap others.
struct DrawnShape {
  std::string group;
  std::vector<Outline> outlines;  // The outer one, then its holes.
  bool negative = false;          // ImageScope: a hole in the rest of its group.
};

// Reads ASAP XML, ImageScope XML or QuPath GeoJSON into level-0 pixels. Points, lines and rulers are left out.
// `bounds_offset` is the slide's, and moves QuPath's coordinates only.
std::vector<DrawnShape> read_shapes(const std::filesystem::path& path, Point bounds_offset = {});

// ASAP has no holes, so only the outer outlines are written.
void write_asap(const Destination& destination, std::span<const DrawnShape> shapes);

}  // namespace milgrad
