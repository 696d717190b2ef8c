#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "milgrad/tools/slide/image.h"

namespace milgrad {

struct SlideOptions {
  std::optional<double> missing_mpp;   // Used only when the file gives no believable µm/px.
  std::optional<double> override_mpp;  // Used whatever the file says.
  bool direct = true;                  // Off, every pixel comes from OpenSlide.
};

// Where a TIFF level keeps its JPEG tiles, so that they can be decoded without OpenSlide.
struct StoredTiles {
  int width = 0, height = 0;
  bool ycbcr = false;
  std::vector<uint8_t> jpeg_tables;
  std::vector<uint64_t> offsets, sizes;  // Row by row. A size of 0 is a tile that was not scanned.
};

struct SlideLevel {
  int64_t width = 0, height = 0;
  double downsample = 1;  // Seldom a whole number.
  std::optional<StoredTiles> stored;
};

// An open whole-slide image. Threads may share one. TileReader and read_overview give its pixels.
class Slide {
 public:
  explicit Slide(const std::filesystem::path& path, const SlideOptions& options = {});
  ~Slide();

  const std::filesystem::path& path() const { return path_; }
  const std::vector<SlideLevel>& levels() const { return levels_; }
  int64_t width() const { return levels_[0].width; }
  int64_t height() const { return levels_[0].height; }
  bool has_mpp() const { return mpp_.has_value(); }
  double mpp() const;                                     // At level 0. Throws when it is unknown.
  Point bounds_offset() const { return bounds_offset_; }  // The scanned area's corner, which is QuPath's origin.
  Rgb background() const { return background_; }

  // The coarsest level whose downsample is at most `downsample`, or else level 0.
  int level_for(double downsample) const;

  // Writes [rows, columns, 3], composited on the background. `corner` is in the level's own pixels.
  void read_with_openslide(int level, Point corner, int columns, int rows, uint8_t* out) const;
  void read_bytes(uint64_t offset, std::span<uint8_t> out) const;

 private:
  void find_stored_tiles(std::string_view vendor);

  struct Handles;
  std::unique_ptr<Handles> handles_;
  std::filesystem::path path_;
  std::vector<SlideLevel> levels_;
  std::optional<double> mpp_;
  Point bounds_offset_;
  Rgb background_ = kWhite;
};

}  // namespace milgrad
