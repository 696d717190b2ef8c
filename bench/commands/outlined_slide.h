#pragma once

#include <filesystem>
#include <string>

namespace milgrad {

// Writes features/, annotations/ and labels.csv for a tumour slide of scale × 10,000 tiles, and a small normal one.
//
//   layout     the tumour's outlines, on a slide that grows with the scale
//   scattered  scale × 100 circles at random, some of which overlap
//   denser     the same, on a slide that keeps its size while its tiles shrink
//   row        scale × 100 circles in one row
//   rings      scale × 100 circles, each with a cut-out
//   cutouts    one outline of scale × 10,000 vertices, with scale × 100 cut-outs
//   single     that outline alone
void write_outlined_slide(const std::filesystem::path& folder, const std::string& layout, int scale);

}  // namespace milgrad
