#pragma once

#include <hdf5.h>

#include <filesystem>
#include <mutex>
#include <optional>
#include <string>

// The little of HDF5's C API that the feature files' reader and writer share.
namespace milgrad {

// Hold this around every call into HDF5, which not all builds make thread-safe.
std::unique_lock<std::recursive_mutex> lock_hdf5();

// Owns any kind of HDF5 id, or a negative one from a call that failed.
class Hdf5Id {
 public:
  Hdf5Id(hid_t id = H5I_INVALID_HID) : id_(id) {}
  Hdf5Id(Hdf5Id&& other) noexcept : id_(other.release()) {}
  Hdf5Id& operator=(Hdf5Id&& other) noexcept;
  ~Hdf5Id();

  operator hid_t() const { return id_; }
  hid_t release();

 private:
  hid_t id_;
};

// File access with no locks, which cluster file systems often lack, and no chunk cache, which would only add a copy.
Hdf5Id direct_file_access();

// Selects `rows` whole rows of a two-dimensional dataset, from `first`.
struct Hdf5Rows {
  Hdf5Rows(hid_t dataset, hsize_t first, hsize_t rows, hsize_t width);

  Hdf5Id memory;
  Hdf5Id file;
};

// Whether zeros have replaced a part of the text attributes at the file's end, where ours lie. HDF5 1.10 would read
// those for ever.
bool has_zeroed_text_heap(const std::filesystem::path& path);

// A missing attribute reads as 0 or empty. Item `index` of a scalar is the scalar.
double read_number_attribute(hid_t object, const char* name, size_t index = 0);
std::string read_text_attribute(hid_t object, const char* name);
// Nothing if it is missing, is not text or can't be read.
std::optional<std::string> find_text_attribute(hid_t object, const char* name);

constexpr int kFeatureFormatVersion = 1;
constexpr const char* kChecksumAttribute = "milgrad_checksum";
constexpr double kMicronsAtUnitMagnification = 10;  // By convention, 20× is 0.5 µm/px.

}  // namespace milgrad
