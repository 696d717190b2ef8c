#pragma once

#include <optional>
#include <vector>

#include "milgrad/tools/slide/jpeg.h"
#include "milgrad/tools/slide/slide.h"

namespace milgrad {

// Reads rectangles of one level that are about to be reduced by `reduction`. One thread uses it at a time.
// Stored JPEG tiles are decoded directly, already shrunk where that loses no sharpness, and the latest are kept.
class LevelReader {
 public:
  LevelReader(const Slide& slide, int level, double reduction);

  int shrink() const { return shrink_; }
  double downsample() const { return level_.downsample * shrink_; }  // Level-0 pixels in one of this reader's.
  int64_t decoded_tiles() const { return decoded_tiles_; }

  // Writes [rows, columns, 3], with the background beyond the slide's edge. `corner` is in this reader's pixels.
  void read(Point corner, int columns, int rows, uint8_t* out);

 private:
  struct CachedTile {
    uint64_t offset = 0;  // In the file, so that a blank tile which many places share is decoded once.
    int64_t last_use = 0;
  };

  const uint8_t* stored_tile(int64_t column, int64_t row);

  const Slide& slide_;
  int index_;
  const SlideLevel& level_;
  int shrink_ = 1;
  std::optional<JpegDecoder> decoder_;
  std::vector<uint8_t> stream_;
  std::vector<CachedTile> cache_;
  std::shared_ptr<void> pixels_;  // Of all cached tiles. One block gets huge pages, which are far quicker to touch.
  int64_t tile_bytes_ = 0;
  int64_t clock_ = 0, decoded_tiles_ = 0;
};

}  // namespace milgrad
