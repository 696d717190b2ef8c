#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "milgrad/tools/features/feature_identity.h"
#include "milgrad/weights/files/whole_file.h"

// Feature files: ours, CLAM's (.h5, .pt and patch files), TRIDENT's and STAMP's. Any thread may call these functions.
namespace milgrad {

using TileCorner = std::array<int64_t, 2>;  // The top left, as x and y in level-0 pixels.

enum class CoordinateUnit {
  kPixels,
  kMicrons,
  kTilePixels,  // STAMP 1's: pixels of the slide as it is at identity.mpp.
  kUnknown,
  kAbsent
};

// Empty text and 0 stand for what the file doesn't say.
struct FeatureHeader {
  int64_t tiles = 0;
  int64_t width = 0;  // Values a tile; 0 for a patch file, which has only coordinates.

  FeatureIdentity identity;
  CoordinateUnit unit = CoordinateUnit::kPixels;
  double tile_extent = 0;  // A tile's side in level-0 pixels.

  int patch_level = 0;  // The level at which CLAM's patch file takes identity.tile_size pixels.
  int64_t slide_width = 0;
  int64_t slide_height = 0;
  double slide_mpp = 0;  // At level 0.
  int64_t bounds_x = 0;
  int64_t bounds_y = 0;
  std::string slide_path;
  std::string settings;     // Whatever a resumed run must find unchanged.
  bool ours = true;         // Whether milgrad wrote it. No other tool records the bounds.
  double tile_microns = 0;  // A tile's side, as STAMP records it.

  bool operator==(const FeatureHeader&) const = default;
};

// Takes corners.size() more tiles, with `width` values each.
using AppendTiles = std::function<void(std::span<const float> features, std::span<const TileCorner> corners)>;

// Writes what `produce` appends, as it comes. The file is whole or absent, and its bytes depend only on its content.
// The header's `tiles`, `ours`, `unit` and `patch_level` are not used.
void write_features(const Destination& destination, const FeatureHeader& header,
                    const std::function<void(const AppendTiles&)>& produce);

// Reads no features or coordinates.
FeatureHeader read_feature_header(const std::filesystem::path& path);

// Fills `out`, which must hold tiles × width values. Fails on a wrong checksum or, naming the row, on a NaN or an
// infinity.
void read_features(const std::filesystem::path& path, std::span<float> out);

// Reads the whole file, a block at a time, and fails as read_features() and read_corners() would.
void verify_features(const std::filesystem::path& path);

// Whether it is one of our feature files, sound or not, as far as HDF5 can open it. Nothing if it can't.
std::optional<bool> is_our_feature_file(const std::filesystem::path& path);

// Fails where `header` leaves their meaning open: then set its `unit`, and `slide_mpp` for microns, from the user's
// word.
std::vector<TileCorner> read_corners(const std::filesystem::path& path, const FeatureHeader& header);

// The commonest distance between neighbouring tiles, which stands in for a tile_extent that is not recorded. 0 if no
// two tiles share a row or a column.
int64_t grid_step(std::vector<TileCorner> corners);

}  // namespace milgrad
