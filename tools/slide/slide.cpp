#include "milgrad/tools/slide/slide.h"

#include <openslide.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstring>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/tiff_file.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

constexpr double kMinMpp = 0.1, kMaxMpp = 50;
constexpr int64_t kMaxSlideSide = 4'000'000;
constexpr uint32_t kMaxStoredSide = 4096;
constexpr uint32_t kJpegBlockSide = 8;

bool believable(double mpp) { return mpp >= kMinMpp && mpp <= kMaxMpp; }

std::string_view slide_property(openslide_t* slide, const char* name) {
  const char* value = openslide_get_property_value(slide, name);
  return value != nullptr ? value : "";
}

double numeric_property(openslide_t* slide, const char* name) {
  return parse_decimal(slide_property(slide, name)).value_or(0);
}

double microns_in(std::string_view unit) {
  if (unit == "centimeter") return 10'000;
  if (unit == "inch") return 25'400;
  return 0;
}

std::optional<double> recorded_mpp(openslide_t* slide) {
  const double vendor = numeric_property(slide, OPENSLIDE_PROPERTY_NAME_MPP_X);
  if (believable(vendor)) return vendor;
  const double microns = microns_in(slide_property(slide, "tiff.ResolutionUnit"));
  const double resolution = numeric_property(slide, "tiff.XResolution");
  if (resolution > 0 && believable(microns / resolution)) return microns / resolution;
  return std::nullopt;
}

template <class T>
T tiff_field(TIFF* tiff, uint32_t tag) {
  T value{};
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

// The current directory's tiles, if they are plain 8-bit colour JPEG.
std::optional<StoredTiles> stored_tiles(TIFF* tiff) {
  const auto colours = tiff_field<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC);
  const auto width = tiff_field<uint32_t>(tiff, TIFFTAG_TILEWIDTH);
  const auto height = tiff_field<uint32_t>(tiff, TIFFTAG_TILELENGTH);
  const auto* offsets = tiff_field<uint64_t*>(tiff, TIFFTAG_TILEOFFSETS);
  const auto* sizes = tiff_field<uint64_t*>(tiff, TIFFTAG_TILEBYTECOUNTS);
  const bool colour_jpeg = tiff_field<uint16_t>(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
                           tiff_field<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG &&
                           tiff_field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL) == 3 &&
                           tiff_field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE) == 8 &&
                           (colours == PHOTOMETRIC_RGB || colours == PHOTOMETRIC_YCBCR);
  const bool usable_size =
      width % kJpegBlockSide == 0 && height % kJpegBlockSide == 0 && std::max(width, height) <= kMaxStoredSide;
  if (!colour_jpeg || !usable_size || offsets == nullptr || sizes == nullptr) return std::nullopt;
  uint32_t table_size = 0;
  uint8_t* tables = nullptr;
  TIFFGetField(tiff, TIFFTAG_JPEGTABLES, &table_size, &tables);
  const uint32_t count = TIFFNumberOfTiles(tiff);
  return StoredTiles{.width = static_cast<int>(width),
                     .height = static_cast<int>(height),
                     .ycbcr = colours == PHOTOMETRIC_YCBCR,
                     .jpeg_tables = {tables, tables + table_size},
                     .offsets = {offsets, offsets + count},
                     .sizes = {sizes, sizes + count}};
}

}  // namespace

struct Slide::Handles {
  std::unique_ptr<openslide_t, decltype(&openslide_close)> openslide{nullptr, openslide_close};
  TiffFile tiff{nullptr, TIFFClose};
};

Slide::Slide(const std::filesystem::path& path, const SlideOptions& options)
    : handles_(std::make_unique<Handles>()), path_(path) {
  for (const auto& given : {options.missing_mpp, options.override_mpp}) {
    if (given && !believable(*given)) {
      fail<UsageError>("{}: a slide's µm/px must be from {} to {}, not {}", path.string(), kMinMpp, kMaxMpp, *given);
    }
  }
  if (access(path.c_str(), R_OK) != 0) fail("{}: {}", path.string(), std::strerror(errno));
  handles_->tiff = open_tiff(path, "rm");  // Unmapped: a file that shrinks would otherwise kill the process.
  handles_->openslide.reset(openslide_open(path.c_str()));
  openslide_t* slide = handles_->openslide.get();
  require(slide != nullptr, "{}: corrupt, cut short, or not a slide format that OpenSlide {} reads", path.string(),
          openslide_get_version());
  if (const char* error = openslide_get_error(slide)) fail("{}: corrupt slide: {}", path.string(), error);

  levels_.resize(openslide_get_level_count(slide));
  for (int i = 0; i < std::ssize(levels_); ++i) {
    openslide_get_level_dimensions(slide, i, &levels_[i].width, &levels_[i].height);
    levels_[i].downsample = openslide_get_level_downsample(slide, i);
  }
  require(std::max(width(), height()) <= kMaxSlideSide, "{}: {} x {} pixels is over the limit of {} a side",
          path.string(), width(), height(), kMaxSlideSide);

  mpp_ = options.override_mpp ? options.override_mpp : recorded_mpp(slide);
  if (!mpp_) mpp_ = options.missing_mpp;
  bounds_offset_ = {std::llround(numeric_property(slide, OPENSLIDE_PROPERTY_NAME_BOUNDS_X)),
                    std::llround(numeric_property(slide, OPENSLIDE_PROPERTY_NAME_BOUNDS_Y))};
  const std::string_view hex = slide_property(slide, OPENSLIDE_PROPERTY_NAME_BACKGROUND_COLOR);
  for (int c = 0; c < 3 && hex.size() == 6; ++c) std::from_chars(&hex[2 * c], &hex[2 * c] + 2, background_[c], 16);

  const std::string_view vendor = slide_property(slide, OPENSLIDE_PROPERTY_NAME_VENDOR);
  if (options.direct && handles_->tiff && (vendor == "aperio" || vendor == "generic-tiff")) {
    find_stored_tiles(vendor);
  }
}

Slide::~Slide() = default;

void Slide::find_stored_tiles(std::string_view vendor) {
  TIFF* tiff = handles_->tiff.get();
  bool gaps = false;
  do {
    const auto level = std::ranges::find_if(levels_, [&](const SlideLevel& candidate) {
      return candidate.width == tiff_field<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH) &&
             candidate.height == tiff_field<uint32_t>(tiff, TIFFTAG_IMAGELENGTH);
    });
    if (TIFFIsTiled(tiff) == 0 || level == levels_.end() || level->stored) continue;
    level->stored = stored_tiles(tiff);
    gaps = gaps || (level->stored && std::ranges::count(level->stored->sizes, 0) > 0);
    // Aperio's reduced levels are corrupt above a missing tile, and OpenSlide redraws them.
    if (vendor == "aperio" && gaps && level != levels_.begin()) level->stored.reset();
  } while (TIFFReadDirectory(tiff) != 0);
}

double Slide::mpp() const {
  require(has_mpp(), "{}: the file gives no µm/px from {} to {}; state it with --slide-mpp", path_.string(), kMinMpp,
          kMaxMpp);
  return *mpp_;
}

int Slide::level_for(double downsample) const {
  int level = 0;
  while (level + 1 < std::ssize(levels_) && levels_[level + 1].downsample <= downsample) ++level;
  return level;
}

void Slide::read_with_openslide(int level, Point corner, int columns, int rows, uint8_t* out) const {
  openslide_t* slide = handles_->openslide.get();
  const double downsample = levels_[level].downsample;
  std::vector<uint32_t> premultiplied(static_cast<size_t>(columns) * rows);
  openslide_read_region(slide, premultiplied.data(), std::llround(corner.x * downsample),
                        std::llround(corner.y * downsample), level, columns, rows);
  if (const char* error = openslide_get_error(slide)) fail("{}: damaged tile: {}", path_.string(), error);
  for (const uint32_t argb : premultiplied) {
    const uint32_t clear = 255 - (argb >> 24);
    for (int c = 0; c < 3; ++c) {
      const uint32_t from_background = clear == 0 ? 0 : background_[c] * clear / 255;
      out[c] = (argb >> (16 - 8 * c)) + from_background;
    }
    out += 3;
  }
}

void Slide::read_bytes(uint64_t offset, std::span<uint8_t> out) const {
  const ssize_t count = pread(TIFFFileno(handles_->tiff.get()), out.data(), out.size(), static_cast<off_t>(offset));
  if (count != std::ssize(out)) throw Error(count < 0 ? std::strerror(errno) : "the file is cut short");
}

}  // namespace milgrad
