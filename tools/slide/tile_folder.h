#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "milgrad/tools/slide/image.h"

namespace milgrad {

// A tile on disk, and what its path says. What the path doesn't say is empty.
struct TileFile {
  std::filesystem::path path;
  std::string set;      // "train" or "test"
  std::string label;    // Its class's folder
  std::string slide;    // The TCGA barcode in its name, or else its folder
  std::string patient;  // The barcode's first 12 characters, or else the slide
  std::string site;     // The barcode's second field
  std::optional<Point> position;
};

// Lists the PNG and JPEG files under a folder, sorted by path, in either layout:
//   [<set>/]<class>/blk-<letters>-<TCGA barcode>.png          Kather's
//   [<set>/][<class>/]<slide>/<anything>[_(x,y)].jpg
std::vector<TileFile> list_tiles(const std::filesystem::path& folder);

// The tile at `size` pixels square. A tile that is unreadable or not square is named.
Image load_tile(const std::filesystem::path& path, int size);

// Writes one of a square's eight flips and quarter turns to `out`. Orientation 0 is a copy.
inline constexpr int kOrientations = 8;
void orient_tile(const Image& tile, int orientation, uint8_t* out);

}  // namespace milgrad
