#include "milgrad/tools/slide/level_reader.h"

#include <algorithm>
#include <cstring>

#include "milgrad/kernels/backend.h"
#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

// Three columns of stored tiles across a band of tile_grid's order, when reducing 40x to 20x.
constexpr int64_t kCachedTiles = 56;
constexpr int64_t kCacheBytes = 12 << 20;
constexpr uint64_t kUnscanned = ~uint64_t{0};

// Far more than any JPEG stream of that size needs.
uint64_t most_stream_bytes(const StoredTiles& stored) {
  constexpr uint64_t kForMarkers = 1 << 20;
  constexpr uint64_t kForAPixel = 8;
  return kForMarkers + kForAPixel * stored.width * stored.height;
}

// A further small reduction after shrinking would blur, so shrinking does all of the work or at most half.
int shrink_for(double reduction) {
  for (const int shrink : {8, 4, 2}) {
    if (reduction == shrink || reduction >= 2 * shrink) return shrink;
  }
  return 1;
}

}  // namespace

LevelReader::LevelReader(const Slide& slide, int level, double reduction)
    : slide_(slide), index_(level), level_(slide.levels().at(level)) {
  if (!level_.stored) return;
  const StoredTiles& stored = *level_.stored;
  shrink_ = shrink_for(reduction);
  tile_bytes_ = int64_t{3} * (stored.width / shrink_) * (stored.height / shrink_);
  cache_.resize(std::clamp<int64_t>(std::min(kCacheBytes / tile_bytes_, std::ssize(stored.sizes)), 1, kCachedTiles));
  pixels_ = allocate_host(cache_.size() * tile_bytes_);
}

const uint8_t* LevelReader::stored_tile(int64_t column, int64_t row) {
  const StoredTiles& stored = *level_.stored;
  const int64_t index = row * ((level_.width + stored.width - 1) / stored.width) + column;
  const uint64_t size = stored.sizes[index];
  const uint64_t offset = size == 0 ? kUnscanned : stored.offsets[index];
  auto tile = std::ranges::find_if(cache_, [&](const CachedTile& t) { return t.last_use > 0 && t.offset == offset; });
  const auto pixels = [&] { return static_cast<uint8_t*>(pixels_.get()) + (tile - cache_.begin()) * tile_bytes_; };
  if (tile == cache_.end()) {
    tile = std::ranges::min_element(cache_, {}, &CachedTile::last_use);
    tile->last_use = 0;  // Invalid until decoding has succeeded.
    if (size == 0) {
      fill_pixels(pixels(), tile_bytes_ / 3, slide_.background());
    } else {
      try {
        require(size <= most_stream_bytes(stored), "it claims {} bytes", size);
        stream_.resize(size);
        slide_.read_bytes(offset, stream_);
        JpegDecoder::pad(stream_);
        const JpegColours colours = stored.ycbcr ? JpegColours::kYCbCr : JpegColours::kRgb;
        if (!decoder_) decoder_.emplace(stored.jpeg_tables, colours, shrink_);
        decoder_->decode(stream_, stored.width / shrink_, stored.height / shrink_, pixels());
      } catch (const Error& error) {
        fail("{}: damaged tile at ({}, {}) of level {}: {}", slide_.path().string(), column * stored.width,
             row * stored.height, index_, error.what());
      }
      ++decoded_tiles_;
    }
    tile->offset = offset;
  }
  ++clock_;
  tile->last_use = clock_;
  return pixels();
}

void LevelReader::read(Point corner, int columns, int rows, uint8_t* out) {
  if (!level_.stored) return slide_.read_with_openslide(index_, corner, columns, rows, out);

  const int64_t left = std::max<int64_t>(corner.x, 0);
  const int64_t top = std::max<int64_t>(corner.y, 0);
  const int64_t right = std::min(corner.x + columns, level_.width / shrink_);
  const int64_t bottom = std::min(corner.y + rows, level_.height / shrink_);
  if (right - left < columns || bottom - top < rows) fill_pixels(out, int64_t{columns} * rows, slide_.background());

  const int64_t width = level_.stored->width / shrink_;
  const int64_t height = level_.stored->height / shrink_;
  for (int64_t y = top, y_end = 0; y < bottom; y = y_end) {
    y_end = std::min(bottom, (y / height + 1) * height);
    for (int64_t x = left, x_end = 0; x < right; x = x_end) {
      x_end = std::min(right, (x / width + 1) * width);
      const uint8_t* from = stored_tile(x / width, y / height) + 3 * (y % height * width + x % width);
      uint8_t* to = out + 3 * ((y - corner.y) * columns + x - corner.x);
      for (int64_t i = 0; i < y_end - y; ++i) std::memcpy(to + 3 * i * columns, from + 3 * i * width, 3 * (x_end - x));
    }
  }
}

}  // namespace milgrad
