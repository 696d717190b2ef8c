#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/features/feature_file.h"
#include "milgrad/tools/features/hdf5_file.h"
#include "milgrad/tools/job/checksum.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {
namespace {

class FeatureWriter {
 public:
  FeatureWriter(const std::filesystem::path& partial, std::string name, const FeatureHeader& header)
      : name_(std::move(name)), header_(header) {
    require(header.width > 0, "{}: features need a width", name_);
    const auto lock = lock_hdf5();
    file_ = check(H5Fcreate(partial.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, direct_file_access()));
    constexpr hsize_t kChunkRows = 64;
    features_ = create_dataset("features", H5T_IEEE_F32LE, 0, header.width, kChunkRows);
  }

  void append(std::span<const float> features, std::span<const TileCorner> corners) {
    const hsize_t width = header_.width;
    require(features.size() == corners.size() * width, "{}: {} values for {} tiles", name_, features.size(),
            corners.size());
    if (const int64_t bad = first_non_finite(features); bad >= 0) {
      fail("{}: the tile at {}, {} has a NaN or infinite feature", name_, corners[bad / width][0],
           corners[bad / width][1]);
    }
    if (corners.empty()) return;
    const auto lock = lock_hdf5();
    const std::array<hsize_t, 2> extent = {corners_.size() + corners.size(), width};
    check(H5Dset_extent(features_, extent.data()));
    const Hdf5Rows rows(features_, corners_.size(), corners.size(), width);
    check(H5Dwrite(features_, H5T_NATIVE_FLOAT, rows.memory, rows.file, H5P_DEFAULT, features.data()));
    checksum_.add(std::as_bytes(features));
    corners_.insert(corners_.end(), corners.begin(), corners.end());
  }

  // The corners go last, so that the file's layout doesn't depend on the sizes of the batches.
  void finish() {
    const auto lock = lock_hdf5();
    Hdf5Id coords = create_dataset("coords", H5T_STD_I64LE, corners_.size(), 2, 0);
    if (!corners_.empty()) check(H5Dwrite(coords, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, corners_.data()));
    Checksum of_corners;
    of_corners.add(std::as_bytes(std::span(corners_)));
    put_checksum(features_, checksum_);
    put_checksum(coords, of_corners);
    write_own_attributes();
    write_trident_attributes(coords);
    check(H5Dclose(coords.release()));
    check(H5Dclose(features_.release()));
    check(H5Fclose(file_.release()));
  }

 private:
  hid_t check(hid_t result) const {
    if (result < 0) fail("{}: cannot write: {}", name_, std::strerror(errno != 0 ? errno : EIO));
    return result;
  }

  // With `chunk_rows`, the dataset can grow.
  Hdf5Id create_dataset(const char* name, hid_t type, hsize_t rows, hsize_t width, hsize_t chunk_rows) const {
    const std::array<hsize_t, 2> extent = {rows, width};
    const std::array<hsize_t, 2> limit = {chunk_rows > 0 ? H5S_UNLIMITED : rows, width};
    const std::array<hsize_t, 2> chunk = {chunk_rows, width};
    const Hdf5Id creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_obj_track_times(creation, /*track_times=*/false);
    if (chunk_rows > 0) H5Pset_chunk(creation, 2, chunk.data());
    const Hdf5Id space = H5Screate_simple(2, extent.data(), limit.data());
    return check(H5Dcreate2(file_, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
  }

  void put(hid_t object, const char* name, hid_t type, const void* value) const {
    const Hdf5Id attribute =
        check(H5Acreate2(object, name, type, Hdf5Id(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT));
    check(H5Awrite(attribute, type, value));
  }
  void put_real(hid_t object, const char* name, double value) const { put(object, name, H5T_NATIVE_DOUBLE, &value); }
  void put_whole(hid_t object, const char* name, int64_t value) const { put(object, name, H5T_NATIVE_INT64, &value); }
  void put_text(hid_t object, const char* name, const std::string& value) const {
    const Hdf5Id type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    const char* text = value.c_str();
    put(object, name, type, static_cast<const void*>(&text));
  }

  // Text of a fixed length lies in the dataset's own header, so no damage can take the checksum and leave the data.
  void put_checksum(hid_t dataset, const Checksum& checksum) const {
    const std::string text = checksum.text();
    const Hdf5Id type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, text.size() + 1);
    put(dataset, kChecksumAttribute, type, text.c_str());
  }

  void write_own_attributes() const {
    put_whole(file_, "milgrad_format", kFeatureFormatVersion);
    put_text(file_, "encoder", header_.identity.encoder);
    put_text(file_, "weights_hash", header_.identity.weights_hash);
    put_real(file_, "mpp", header_.identity.mpp);
    put_whole(file_, "tile_size", header_.identity.tile_size);
    put_whole(file_, "input_size", header_.identity.input_size);
    put_real(file_, "tile_extent", header_.tile_extent);
    put_whole(file_, "slide_width", header_.slide_width);
    put_whole(file_, "slide_height", header_.slide_height);
    put_real(file_, "slide_mpp", header_.slide_mpp);
    put_whole(file_, "bounds_x", header_.bounds_x);
    put_whole(file_, "bounds_y", header_.bounds_y);
    put_text(file_, "slide_path", header_.slide_path);
    put_text(file_, "settings", header_.settings);
  }

  void write_trident_attributes(hid_t coords) const {
    put_text(features_, "encoder", header_.identity.encoder);
    put_whole(coords, "patch_size", header_.identity.tile_size);
    put_whole(coords, "patch_size_level0", std::llround(header_.tile_extent));
    put_whole(coords, "level0_width", header_.slide_width);
    put_whole(coords, "level0_height", header_.slide_height);
    if (header_.slide_mpp <= 0 || header_.identity.mpp <= 0) return;
    put_real(coords, "level0_magnification", kMicronsAtUnitMagnification / header_.slide_mpp);
    put_real(coords, "target_magnification", kMicronsAtUnitMagnification / header_.identity.mpp);
  }

  std::string name_;
  const FeatureHeader& header_;
  Hdf5Id file_;
  Hdf5Id features_;
  std::vector<TileCorner> corners_;
  Checksum checksum_;
};

}  // namespace

void write_features(const Destination& destination, const FeatureHeader& header,
                    const std::function<void(const AppendTiles&)>& produce) {
  write_whole(destination, [&](const std::filesystem::path& partial) {
    FeatureWriter writer(partial, destination.path, header);
    produce([&](auto features, auto corners) { writer.append(features, corners); });
    writer.finish();
  });
}

}  // namespace milgrad
