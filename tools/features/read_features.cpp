#include <algorithm>
#include <cmath>
#include <fstream>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/features/feature_file.h"
#include "milgrad/tools/features/hdf5_file.h"
#include "milgrad/tools/job/checksum.h"
#include "milgrad/weights/pytorch.h"

namespace milgrad {
namespace {

constexpr hsize_t kMaxTiles = 1 << 24;
constexpr hsize_t kMaxFeatureWidth = 1 << 16;
constexpr double kMaxCoordinate = 0x1p31;

// STAMP 1 cut tiles of 256 µm at 224 pixels, and its files say nothing of it.
constexpr int kStampOnePixels = 224;
constexpr double kStampOneMicrons = 256;

bool is_on_stamp_one_grid(const std::vector<TileCorner>& corners) { return grid_step(corners) == kStampOnePixels; }

// STAMP 1 saved x and y for a slide that it read, but y and x for one from its cache. Both ways it went row by row, so
// the column that is in order is y.
void put_x_first(std::vector<TileCorner>& corners) {
  const auto second = [](const TileCorner& corner) { return corner[1]; };
  if (!std::ranges::is_sorted(corners) || std::ranges::is_sorted(corners, {}, second)) return;
  for (TileCorner& corner : corners) std::swap(corner[0], corner[1]);
}

bool is_pytorch_bag(const std::filesystem::path& path) {
  constexpr size_t kSignatureBytes = 32;
  std::string start(kSignatureBytes, '\0');
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "{}: cannot open it", path.string());
  file.read(start.data(), std::ssize(start));
  return starts_as_pytorch(start);
}

StoredTensor read_pytorch_bag(const std::filesystem::path& path, Contents contents) {
  const StateDict state = read_pytorch(path, contents);
  const auto bag = state.tensors.find("");
  require(bag != state.tensors.end() && bag->second.shape.size() == 2,
          "{}: not a feature file, which holds one tensor of [tiles, width]", path.string());
  return bag->second;
}

void require_finite(const std::string& source, std::span<const float> rows, int64_t first_row, int64_t width) {
  const int64_t bad = first_non_finite(rows);
  if (bad >= 0) fail("{}: row {} (from 0) has a NaN or infinite feature", source, first_row + bad / width);
}

// Holds the HDF5 lock for as long as it lives.
class FeatureReader {
 public:
  struct Matrix {
    Hdf5Id id;
    int64_t rows = 0;
    int64_t width = 0;
  };

  explicit FeatureReader(const std::filesystem::path& path) : source_(path) {
    file_ = H5Fopen(path.c_str(), H5F_ACC_RDONLY, direct_file_access());
    require(file_ >= 0 && !has_zeroed_text_heap(path), "{}: cut short, damaged, or not an HDF5 or PyTorch feature file",
            source_);
    stamp_ = !has("features") && has("feats");
    features_ = open_matrix(stamp_ ? "feats" : "features");
    coords_ = open_matrix("coords");
    require(features_.id >= 0 || coords_.id >= 0, "{}: has no 'features', 'feats' or 'coords' dataset", source_);
    require(features_.id < 0 || coords_.id < 0 || features_.rows == coords_.rows,
            "{}: has {} rows of features and {} of coordinates", source_, features_.rows, coords_.rows);
  }

  FeatureHeader header() const {
    FeatureHeader header{.tiles = std::max(features_.rows, coords_.rows), .width = features_.width};
    const double version = read_number_attribute(file_, "milgrad_format");
    require(version <= kFeatureFormatVersion, "{}: written by a newer milgrad (format {})", source_, version);
    header.ours = version > 0;
    if (header.ours) {
      read_own_attributes(header);
    } else if (stamp_) {
      read_stamp_attributes(header);
    } else {
      read_clam_or_trident_attributes(header);
    }
    header.identity.infer_input_size();
    if (coords_.id < 0) header.unit = CoordinateUnit::kAbsent;
    return header;
  }

  void read(std::span<float> out) const {
    require(features_.id >= 0, "{}: a patch file, with coordinates but no features", source_);
    const int64_t width = features_.width;
    require(std::ssize(out) == features_.rows * width, "{}: holds {} × {} values, not {}", source_, features_.rows,
            width, out.size());
    read_blocks([&](int64_t first, int64_t rows) { return out.subspan(first * width, rows * width); });
  }

  void verify() const {
    header();
    corners(1);
    std::vector<float> block;
    read_blocks([&](int64_t /*first*/, int64_t rows) {
      block.resize(rows * features_.width);
      return std::span(block);
    });
  }

  std::vector<TileCorner> corners(double pixels_per_unit) const {
    require(coords_.id >= 0 && (coords_.rows == 0 || coords_.width == 2), "{}: has no 'coords' of [tiles, 2]", source_);
    std::vector<std::array<double, 2>> saved(coords_.rows);
    for_blocks(coords_,
               [&](int64_t first, int64_t rows) { read_rows(coords_, first, rows, H5T_NATIVE_DOUBLE, &saved[first]); });
    std::vector<TileCorner> corners(saved.size());
    for (size_t i = 0; i < 2 * saved.size(); ++i) {
      const double pixels = saved[i / 2][i % 2] * pixels_per_unit;
      require(std::abs(pixels) < kMaxCoordinate, "{}: row {} (from 0) has the coordinate {}", source_, i / 2, pixels);
      corners[i / 2][i % 2] = std::llround(pixels);
    }
    Checksum checksum;
    checksum.add(std::as_bytes(std::span(corners)));
    if (has_checksum(coords_)) check_sum(coords_, checksum);
    return corners;
  }

 private:
  bool has(const char* name) const { return H5Lexists(file_, name, H5P_DEFAULT) > 0; }

  static bool has_checksum(const Matrix& matrix) { return H5Aexists(matrix.id, kChecksumAttribute) != 0; }

  void check_sum(const Matrix& matrix, const Checksum& found) const {
    require(read_text_attribute(matrix.id, kChecksumAttribute) == found.text(),
            "{}: damaged or changed since milgrad wrote it: its checksum doesn't match; run `milgrad extract` again",
            source_);
  }

  // `room` gives the memory for each block of rows.
  template <class Room>
  void read_blocks(Room room) const {
    // HDF5 widens 16-bit floats bit by bit, so we take them as they are.
    const Hdf5Id type = H5Dget_type(features_.id);
    constexpr size_t kHalfExponentBias = 15;  // It tells float16 from bfloat16.
    const bool half = H5Tget_class(type) == H5T_FLOAT && H5Tget_size(type) == 2 &&
                      H5Tget_ebias(type) == kHalfExponentBias && H5Tget_order(type) == H5T_ORDER_LE;
    const bool summed = has_checksum(features_);
    Checksum checksum;
    std::vector<std::byte> halves;
    for_blocks(features_, [&](int64_t first, int64_t rows) {
      const std::span<float> block = room(first, rows);
      if (half) {
        halves.resize(2 * block.size());
        read_rows(features_, first, rows, type, halves.data());
        StoredTensor{.type = StoredType::kF16, .bytes = halves}.copy_floats(block.data());
      } else {
        read_rows(features_, first, rows, H5T_NATIVE_FLOAT, block.data());
      }
      // Our writer takes only finite values, so where its checksum holds there is no need to look for others.
      if (summed) {
        checksum.add(std::as_bytes(block));
      } else {
        require_finite(source_, block, first, features_.width);
      }
    });
    if (summed) check_sum(features_, checksum);
  }

  Matrix open_matrix(const char* name) const {
    if (!has(name)) return {};
    Hdf5Id dataset = H5Dopen2(file_, name, H5P_DEFAULT);
    std::array<hsize_t, H5S_MAX_RANK> extent{};
    const int rank = H5Sget_simple_extent_dims(Hdf5Id(H5Dget_space(dataset)), extent.data(), nullptr);
    const hsize_t rows = extent[0], width = extent[1];
    require((rank == 2 && width > 0) || (rank > 0 && rows == 0), "{}: '{}' is not a matrix with a row a tile", source_,
            name);
    require(rows <= kMaxTiles && width <= kMaxFeatureWidth, "{}: '{}' is {} × {}, over the limit of {} × {}", source_,
            name, rows, width, kMaxTiles, kMaxFeatureWidth);
    // HDF5 reads rows that were never written as zeros.
    const bool compressed = H5Pget_nfilters(Hdf5Id(H5Dget_create_plist(dataset))) > 0;
    const hsize_t bytes = rows * width * H5Tget_size(Hdf5Id(H5Dget_type(dataset)));
    hsize_t file_bytes = 0;
    H5Fget_filesize(file_, &file_bytes);
    constexpr hsize_t kMostCompression = 1000;
    require(bytes <= file_bytes * (compressed ? kMostCompression : 1),
            "{}: '{}' claims more values than the file holds", source_, name);
    return {std::move(dataset), static_cast<int64_t>(rows), static_cast<int64_t>(width)};
  }

  // Blocks stay in the cache until they are checked, and bound what HDF5 allocates for files with a chunk a row.
  template <class Visit>
  void for_blocks(const Matrix& matrix, Visit visit) const {
    std::array<hsize_t, H5S_MAX_RANK> chunk{};
    H5Pget_chunk(Hdf5Id(H5Dget_create_plist(matrix.id)), H5S_MAX_RANK, chunk.data());
    const auto chunk_rows = static_cast<int64_t>(std::max<hsize_t>(chunk[0], 1));
    constexpr int64_t kLeastBlockRows = 128;
    const int64_t step = (kLeastBlockRows + chunk_rows - 1) / chunk_rows * chunk_rows;
    for (int64_t first = 0; first < matrix.rows; first += step) visit(first, std::min(step, matrix.rows - first));
  }

  void read_rows(const Matrix& matrix, int64_t first, int64_t count, hid_t type, void* out) const {
    const Hdf5Rows rows(matrix.id, first, count, matrix.width);
    require(H5Dread(matrix.id, type, rows.memory, rows.file, H5P_DEFAULT, out) >= 0,
            "{}: cannot read the rows from {}: damaged, not numbers, or compressed by a filter that HDF5 lacks",
            source_, first);
  }

  void read_own_attributes(FeatureHeader& header) const {
    const auto text = [&](const char* name) {
      const std::optional<std::string> value = find_text_attribute(file_, name);
      require(value || H5Aexists(file_, name) == 0, "{}: damaged: its '{}' can't be read; run `milgrad extract` again",
              source_, name);
      return value.value_or("");
    };
    const auto real = [&](const char* name) { return read_number_attribute(file_, name); };
    const auto whole = [&](const char* name) { return static_cast<int>(real(name)); };
    header.identity = {text("encoder"), text("weights_hash"), real("mpp"), whole("tile_size"), whole("input_size")};
    header.tile_extent = real("tile_extent");
    header.slide_width = whole("slide_width");
    header.slide_height = whole("slide_height");
    header.slide_mpp = real("slide_mpp");
    header.bounds_x = whole("bounds_x");
    header.bounds_y = whole("bounds_y");
    header.slide_path = text("slide_path");
    header.settings = text("settings");
  }

  void read_stamp_attributes(FeatureHeader& header) const {
    const auto real = [&](const char* name) { return read_number_attribute(file_, name); };
    FeatureIdentity& identity = header.identity;
    identity.encoder = read_text_attribute(file_, "extractor");
    if (read_text_attribute(file_, "unit") == "um" || real("tile_size_um") > 0) {
      header.unit = CoordinateUnit::kMicrons;
      header.tile_microns = real("tile_size_um") > 0 ? real("tile_size_um") : real("tile_size");
      identity.tile_size = static_cast<int>(real("tile_size_px"));
    } else if (coords_.width == 2 && (real("tile_size") == kStampOnePixels || is_on_stamp_one_grid(corners(1)))) {
      header.unit = CoordinateUnit::kTilePixels;
      header.tile_microns = kStampOneMicrons;
      identity.tile_size = kStampOnePixels;
    } else {
      header.unit = CoordinateUnit::kUnknown;
    }
    if (identity.tile_size > 0) identity.mpp = header.tile_microns / identity.tile_size;
  }

  void read_clam_or_trident_attributes(FeatureHeader& header) const {
    const auto real = [&](const char* name, size_t index = 0) {
      return read_number_attribute(coords_.id, name, index);
    };
    header.identity.encoder = read_text_attribute(features_.id, "encoder");
    header.identity.tile_size = static_cast<int>(real("patch_size"));
    if (real("patch_size_level0") > 0) {
      const auto mpp = [&](const char* name) { return real(name) > 0 ? kMicronsAtUnitMagnification / real(name) : 0; };
      header.identity.mpp = mpp("target_magnification");
      header.slide_mpp = mpp("level0_magnification");
      header.tile_extent = real("patch_size_level0");
      header.slide_width = std::llround(real("level0_width"));
      header.slide_height = std::llround(real("level0_height"));
    } else {
      header.patch_level = static_cast<int>(real("patch_level"));
      header.tile_extent = real("patch_size") * real("downsample");
      header.slide_width = std::llround(real("level_dim", 0) * real("downsample", 0));
      header.slide_height = std::llround(real("level_dim", 1) * real("downsample", 1));
    }
  }

  std::unique_lock<std::recursive_mutex> lock_ = lock_hdf5();
  std::string source_;
  Hdf5Id file_;
  bool stamp_ = false;
  Matrix features_;
  Matrix coords_;
};

}  // namespace

FeatureHeader read_feature_header(const std::filesystem::path& path) {
  if (!is_pytorch_bag(path)) return FeatureReader(path).header();
  const StoredTensor bag = read_pytorch_bag(path, Contents::kShapesOnly);
  return {.tiles = bag.shape[0], .width = bag.shape[1], .unit = CoordinateUnit::kAbsent, .ours = false};
}

void read_features(const std::filesystem::path& path, std::span<float> out) {
  const profiler::Span stage("read features");
  if (!is_pytorch_bag(path)) return FeatureReader(path).read(out);
  const StoredTensor bag = read_pytorch_bag(path, Contents::kValues);
  require(bag.count() == std::ssize(out), "{}: holds {} × {} values, not {}", path.string(), bag.shape[0], bag.shape[1],
          out.size());
  bag.copy_floats(out.data());
  require_finite(path, out, 0, bag.shape[1]);
}

std::vector<TileCorner> read_corners(const std::filesystem::path& path, const FeatureHeader& header) {
  require(header.unit != CoordinateUnit::kAbsent, "{}: has no coordinates", path.string());
  require(header.unit != CoordinateUnit::kUnknown, "{}: doesn't say whether its coordinates are pixels or microns",
          path.string());
  if (header.unit == CoordinateUnit::kPixels) return FeatureReader(path).corners(1);
  require(header.slide_mpp > 0,
          "{}: its coordinates are not in the slide's pixels; give the slide's µm/px with --slide-mpp, or its folder "
          "with --slides",
          path.string());
  if (header.unit == CoordinateUnit::kMicrons) return FeatureReader(path).corners(1 / header.slide_mpp);
  std::vector<TileCorner> corners = FeatureReader(path).corners(header.identity.mpp / header.slide_mpp);
  put_x_first(corners);
  return corners;
}

void verify_features(const std::filesystem::path& path) { FeatureReader(path).verify(); }

std::optional<bool> is_our_feature_file(const std::filesystem::path& path) {
  const auto lock = lock_hdf5();
  const Hdf5Id file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, direct_file_access());
  const htri_t marked = file < 0 ? -1 : H5Aexists(file, "milgrad_format");
  if (marked < 0) return std::nullopt;
  return marked > 0;
}

int64_t grid_step(std::vector<TileCorner> corners) {
  std::map<int64_t, int64_t> gaps;
  for (int axis = 0; axis < 2; ++axis) {
    std::ranges::sort(corners);
    for (size_t i = 1; i < corners.size(); ++i) {
      if (corners[i][0] == corners[i - 1][0] && corners[i] != corners[i - 1]) ++gaps[corners[i][1] - corners[i - 1][1]];
    }
    for (TileCorner& corner : corners) std::swap(corner[0], corner[1]);
  }
  return gaps.empty() ? 0 : std::ranges::max_element(gaps, {}, [](const auto& gap) { return gap.second; })->first;
}

}  // namespace milgrad
