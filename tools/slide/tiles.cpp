#include "milgrad/tools/slide/tiles.h"

#include <cmath>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr double kScaleTolerance = 0.02, kMaxEnlargement = 1.25;
constexpr int kMinTileSize = 8, kMaxTileSize = 4096, kMaxSourceSize = 8192;
constexpr int kBandRows = 8;  // Tiles are listed column by column within bands of rows, so neighbours stay in cache.

Tiling make_tiling(const Slide& slide, int level, int size, double reduction) {
  require(size * reduction <= kMaxSourceSize,
          "{}: a tile would span {:.0f} pixels of level {}, over the limit of {}; lower --mpp or --tile-size",
          slide.path().string(), size * reduction, level, kMaxSourceSize);
  const int source_size = static_cast<int>(std::lround(size * reduction));
  const double extent = source_size * slide.levels()[level].downsample;
  return {
      .size = size, .level = level, .source_size = source_size, .extent = extent, .mpp = slide.mpp() * extent / size};
}

// Rounded up, since a large reduction's source may be no multiple of the shrink.
Image source_buffer(const Tiling& tiling, int shrink) {
  const int side = (tiling.source_size + shrink - 1) / shrink;
  return {side, side};
}

}  // namespace

void check_tiling(double mpp, int size) {
  if (!(mpp > 0)) fail<UsageError>("--mpp must be positive, not {}", mpp);
  if (size < kMinTileSize || size > kMaxTileSize) {
    fail<UsageError>("--tile-size must be from {} to {}, not {}", kMinTileSize, kMaxTileSize, size);
  }
}

Tiling tiling_at_mpp(const Slide& slide, double mpp, int size) {
  check_tiling(mpp, size);
  const double downsample = mpp / slide.mpp();
  require(downsample * kMaxEnlargement >= 1, "{}: scanned at {:.4g} µm/px, too coarse for tiles at {:.4g}; raise --mpp",
          slide.path().string(), slide.mpp(), mpp);
  const int level = slide.level_for(downsample * (1 + kScaleTolerance));
  double reduction = downsample / slide.levels()[level].downsample;
  // The same tolerance lets a 40x scan be halved exactly, which the JPEG decoder does for nothing.
  for (const int whole : {1, 2, 4, 8}) {
    if (std::abs(whole / reduction - 1) <= kScaleTolerance) reduction = whole;
  }
  return make_tiling(slide, level, size, reduction);
}

Tiling tiling_at_level(const Slide& slide, int level, int size) {
  check_tiling(slide.mpp(), size);
  require(level >= 0 && level < std::ssize(slide.levels()), "{}: no level {}; its levels are 0 to {}",
          slide.path().string(), level, slide.levels().size() - 1);
  return make_tiling(slide, level, size, 1);
}

std::vector<Point> tile_grid(int64_t width, int64_t height, double stride, const std::function<bool(Point)>& keep) {
  require(stride >= 1, "tiles must be at least a pixel apart, not {}", stride);
  const auto position = [&](int64_t index) { return std::llround(index * stride); };
  std::vector<Point> corners;
  for (int64_t band = 0; position(band) < height; band += kBandRows) {
    for (int64_t column = 0; position(column) < width; ++column) {
      for (int64_t row = band; row < band + kBandRows && position(row) < height; ++row) {
        const Point corner{position(column), position(row)};
        if (keep(corner)) corners.push_back(corner);
      }
    }
  }
  return corners;
}

TileReader::TileReader(const Slide& slide, const Tiling& tiling)
    : size_(tiling.size),
      level_(slide, tiling.level, 1.0 * tiling.source_size / tiling.size),
      source_(source_buffer(tiling, level_.shrink())),
      filter_(source_.width, size_, 1.0 * tiling.source_size / level_.shrink() / size_) {}

void TileReader::read(std::span<const Point> corners, uint8_t* out) {
  for (const Point& corner : corners) {
    const Point at{std::llround(corner.x / level_.downsample()), std::llround(corner.y / level_.downsample())};
    if (source_.width == size_) {
      level_.read(at, size_, size_, out);
    } else {
      level_.read(at, source_.width, source_.height, source_.pixels.data());
      resample(source_, filter_, filter_, out);
    }
    out += 3 * size_ * size_;
  }
}

Image TileReader::read(Point corner) {
  Image tile(size_, size_);
  read({&corner, 1}, tile.pixels.data());
  return tile;
}

}  // namespace milgrad
