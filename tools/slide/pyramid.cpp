#include "milgrad/tools/slide/pyramid.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/jpeg.h"
#include "milgrad/tools/slide/parallel_jobs.h"
#include "milgrad/tools/slide/resample.h"
#include "milgrad/tools/slide/tiff_file.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

class PyramidWriter {
 public:
  PyramidWriter(const std::filesystem::path& file, std::string name, const PyramidOptions& options,
                const DrawTile& draw)
      : name_(std::move(name)), options_(options), draw_(draw), tiff_(open_tiff(file, "w8")) {
    check(tiff_ != nullptr);
    int levels = 1;
    while (tiles_along(std::max(options.width, options.height), levels - 1) > 1) ++levels;
    waiting_.resize(levels);
  }

  void write() {
    begin_level(0);
    build(static_cast<int>(waiting_.size()) - 1, 0, 0);
    end_level(0);
    for (int level = 1; options_.reduced_levels && level < std::ssize(waiting_); ++level) {
      begin_level(level);
      for (auto& [index, stream] : waiting_[level]) put(index, stream);
      end_level(level);
    }
  }

 private:
  static constexpr int kStep = 4;  // From one level to the next.
  static constexpr double kMicronsACentimetre = 10'000;
  static constexpr int kParallelLevel = 3;  // Its parts are large, so threads seldom wait for each other.

  static int64_t downsample_at(int level) { return level == 0 ? 1 : kStep * downsample_at(level - 1); }
  static int64_t length_at(int64_t length, int level) { return (length - 1) / downsample_at(level) + 1; }
  int64_t tiles_along(int64_t length, int level) const {
    return (length_at(length, level) - 1) / options_.tile_size + 1;
  }
  void check(bool written) const { require(written, "cannot write {}: {}", name_, std::strerror(errno)); }

  // Stores a tile and everything beneath it, and returns it reduced for its parent.
  std::optional<Image> build(int level, int64_t column, int64_t row) {
    const int64_t columns = tiles_along(options_.width, level);
    if (column >= columns || row >= tiles_along(options_.height, level)) return std::nullopt;
    const int size = options_.tile_size;
    const std::optional<Image> tile = level == 0 ? draw_({column * size, row * size}) : assemble(level, column, row);
    if (!tile) return std::nullopt;
    require(tile->width == size && tile->height == size, "{}: a drawn tile is not {} pixels square", name_, size);

    std::vector<uint8_t> stream = encode_jpeg(*tile, options_.quality);
    if (const std::lock_guard lock(mutex_); level == 0) {
      put(row * columns + column, stream);
    } else {
      waiting_[level][row * columns + column] = std::move(stream);
    }
    return resized(*tile, size / kStep, size / kStep);
  }

  std::optional<Image> assemble(int level, int64_t column, int64_t row) {
    std::array<std::optional<Image>, size_t{kStep} * kStep> parts;
    const auto build_part = [&](int64_t i) {
      parts[i] = build(level - 1, column * kStep + i % kStep, row * kStep + i / kStep);
    };
    if (level == std::min<int64_t>(kParallelLevel, std::ssize(waiting_) - 1)) {
      run_jobs(std::ssize(parts), build_part);
    } else {
      for (int i = 0; i < std::ssize(parts); ++i) build_part(i);
    }
    std::optional<Image> tile;
    for (int i = 0; i < std::ssize(parts); ++i) {
      if (!parts[i]) continue;
      if (!tile) tile.emplace(options_.tile_size, options_.tile_size, options_.blank);
      tile->paste({i % kStep * parts[i]->width, i / kStep * parts[i]->height}, *parts[i]);
    }
    return tile;
  }

  void put(int64_t index, std::vector<uint8_t>& stream) {
    check(TIFFWriteRawTile(tiff_.get(), index, stream.data(), std::ssize(stream)) == std::ssize(stream));
  }

  void begin_level(int level) {
    TIFF* tiff = tiff_.get();
    TIFFSetField(tiff, TIFFTAG_SUBFILETYPE, level == 0 ? 0 : FILETYPE_REDUCEDIMAGE);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, static_cast<uint32_t>(length_at(options_.width, level)));
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, static_cast<uint32_t>(length_at(options_.height, level)));
    TIFFSetField(tiff, TIFFTAG_TILEWIDTH, options_.tile_size);
    TIFFSetField(tiff, TIFFTAG_TILELENGTH, options_.tile_size);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 3);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_JPEG);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_YCBCR);
    TIFFSetField(tiff, TIFFTAG_YCBCRSUBSAMPLING, 2, 2);
    if (options_.mpp > 0) {
      const double pixels_per_cm = kMicronsACentimetre / (options_.mpp * downsample_at(level));
      TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_CENTIMETER);
      TIFFSetField(tiff, TIFFTAG_XRESOLUTION, pixels_per_cm);
      TIFFSetField(tiff, TIFFTAG_YRESOLUTION, pixels_per_cm);
    }
    check(TIFFWriteCheck(tiff, /*tiles=*/1, "write_pyramid") != 0);  // Allocates the tables of offsets and sizes.
  }

  // libtiff has no call that points two tiles at the same bytes, but it hands out the tables that it will write.
  void end_level(int level) {
    uint64_t *offsets = nullptr, *sizes = nullptr;
    check(TIFFGetField(tiff_.get(), TIFFTAG_TILEOFFSETS, &offsets) != 0 &&
          TIFFGetField(tiff_.get(), TIFFTAG_TILEBYTECOUNTS, &sizes) != 0);
    const int64_t count = tiles_along(options_.width, level) * tiles_along(options_.height, level);
    const int64_t blank = std::find(sizes, sizes + count, 0) - sizes;
    if (blank < count) {
      auto stream = encode_jpeg(Image(options_.tile_size, options_.tile_size, options_.blank), options_.quality);
      put(blank, stream);
    }
    for (int64_t i = blank; i < count; ++i) {
      if (sizes[i] != 0) continue;
      offsets[i] = offsets[blank];
      sizes[i] = sizes[blank];
    }
    check(TIFFWriteDirectory(tiff_.get()) != 0);
  }

  std::string name_;
  const PyramidOptions& options_;
  const DrawTile& draw_;
  TiffFile tiff_;
  std::mutex mutex_;
  std::vector<std::map<int64_t, std::vector<uint8_t>>> waiting_;  // By level, then by tile.
};

}  // namespace

void write_pyramid(const Destination& destination, const PyramidOptions& options, const DrawTile& draw) {
  const std::filesystem::path& path = destination.path;
  require(options.width > 0 && options.height > 0 && options.tile_size > 0 && options.tile_size % 16 == 0,
          "{}: a pyramid needs a positive size and tiles that are a multiple of 16 pixels", path.string());
  write_whole(destination,
              [&](const std::filesystem::path& file) { PyramidWriter(file, path, options, draw).write(); });
}

}  // namespace milgrad
