#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "milgrad/tools/slide/image.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {

struct PyramidOptions {
  int64_t width = 0, height = 0;
  double mpp = 0;       // 0 records none.
  int tile_size = 256;  // A multiple of 16.
  int quality = 85;
  bool reduced_levels = true;  // Each a quarter of the one before, down to a single tile.
  Rgb blank = kWhite;
};

// Returns the level-0 tile at a corner, or nothing for a blank one. Several threads call it at once.
using DrawTile = std::function<std::optional<Image>(Point corner)>;

// Writes a tiled JPEG BigTIFF that OpenSlide and QuPath read. Level 0 goes to the file as it is drawn; the reduced
// levels wait in memory, compressed. All blank tiles of a level share one stored tile.
void write_pyramid(const Destination& destination, const PyramidOptions& options, const DrawTile& draw);

}  // namespace milgrad
