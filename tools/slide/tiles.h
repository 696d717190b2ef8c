#pragma once

#include <functional>
#include <span>
#include <vector>

#include "milgrad/tools/slide/level_reader.h"
#include "milgrad/tools/slide/resample.h"
#include "milgrad/tools/slide/slide.h"

namespace milgrad {

// How tiles are cut from one slide: a square of `source_size` pixels at `level` becomes one of `size`.
struct Tiling {
  int size = 0;
  int level = 0;
  int source_size = 0;
  double extent = 0;  // A tile's side in level-0 pixels.
  double mpp = 0;     // The tiles' actual µm/px.
};

// Throws UsageError for what no slide could give.
void check_tiling(double mpp, int size);

// A level within 2 % of `mpp` is used as it is. Otherwise the next finer one is reduced.
Tiling tiling_at_mpp(const Slide& slide, double mpp, int size);
Tiling tiling_at_level(const Slide& slide, int level, int size);

// The corners that `keep` accepts, of a grid anchored at the level-0 origin. They come in bands of 8 rows, column by
// column, so that a run of them is compact and shares its stored tiles. `stride` below the extent makes tiles overlap.
std::vector<Point> tile_grid(int64_t width, int64_t height, double stride, const std::function<bool(Point)>& keep);

// Reads tiles at any level-0 corners. Give each thread its own reader and keep it from run to run: readers share no
// lock, and each caches up to 12 MB of stored tiles. The slide must outlive it.
class TileReader {
 public:
  TileReader(const Slide& slide, const Tiling& tiling);

  void read(std::span<const Point> corners, uint8_t* out);  // [corners, size, size, 3]
  Image read(Point corner);

  int64_t decoded_tiles() const { return level_.decoded_tiles(); }  // Stored tiles that were decoded directly.

 private:
  int size_;
  LevelReader level_;
  Image source_;
  AxisFilter filter_;
};

}  // namespace milgrad
