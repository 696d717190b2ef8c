#include "milgrad/tools/features/hdf5_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "milgrad/weights/files/mapped_file.h"

namespace milgrad {

std::unique_lock<std::recursive_mutex> lock_hdf5() {
  static std::recursive_mutex mutex;
  std::unique_lock lock(mutex);
  // At exit HDF5 would close again a file whose closing failed on a full disk, and crash.
  [[maybe_unused]] static const herr_t once = H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // No stack traces. Thread-safe builds keep this setting per thread.
  return lock;
}

Hdf5Id& Hdf5Id::operator=(Hdf5Id&& other) noexcept {
  std::swap(id_, other.id_);
  return *this;
}

Hdf5Id::~Hdf5Id() {
  if (id_ < 0) return;
  const auto lock = lock_hdf5();
  H5Idec_ref(id_);
}

hid_t Hdf5Id::release() { return std::exchange(id_, H5I_INVALID_HID); }

Hdf5Id direct_file_access() {
  Hdf5Id access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_file_locking(access, /*use_file_locking=*/false, /*ignore_when_disabled=*/true);
  H5Pset_cache(access, 0, 0, 0, 0);
  return access;
}

Hdf5Rows::Hdf5Rows(hid_t dataset, hsize_t first, hsize_t rows, hsize_t width) : file(H5Dget_space(dataset)) {
  const std::array<hsize_t, 2> start = {first, 0};
  const std::array<hsize_t, 2> count = {rows, width};
  memory = H5Screate_simple(2, count.data(), nullptr);
  H5Sselect_hyperslab(file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr);
}

// The format calls it a global heap: a signature, a size, and entries that each start with their number and size.
bool has_zeroed_text_heap(const std::filesystem::path& path) {
  constexpr std::string_view kSignature("GCOL\1\0\0\0", 8);
  constexpr uint64_t kTailBytes = 16384, kHeaderBytes = 16, kSizeOffset = 8, kAlignment = 8;
  const MappedFile file(path);
  const std::string_view tail = file.text().substr(file.bytes.size() - std::min(file.bytes.size(), kTailBytes));
  const size_t start = tail.find(kSignature);
  if (start == tail.npos) return false;
  for (uint64_t entry = start + kHeaderBytes; entry + kHeaderBytes <= tail.size();) {
    uint16_t number = 0;
    uint32_t size = 0;
    std::memcpy(&number, &tail[entry], sizeof number);
    std::memcpy(&size, &tail[entry + kSizeOffset], sizeof size);
    if (number == 0) return size == 0;  // The free space, which comes last.
    entry += kHeaderBytes + (size + kAlignment - 1) / kAlignment * kAlignment;
  }
  return false;
}

double read_number_attribute(hid_t object, const char* name, size_t index) {
  if (H5Aexists(object, name) <= 0) return 0;
  const Hdf5Id attribute = H5Aopen(object, name, H5P_DEFAULT);
  const hssize_t count = H5Sget_simple_extent_npoints(Hdf5Id(H5Aget_space(attribute)));
  std::array<double, 2> values{};
  if (count < 1 || count > 2 || H5Aread(attribute, H5T_NATIVE_DOUBLE, values.data()) < 0) return 0;
  const double value = values[std::min<size_t>(index, count - 1)];
  constexpr double kIntLimit = 0x1p31;  // Callers cast the value to int.
  return std::abs(value) < kIntLimit ? value : 0;
}

std::string read_text_attribute(hid_t object, const char* name) {
  return find_text_attribute(object, name).value_or("");
}

std::optional<std::string> find_text_attribute(hid_t object, const char* name) {
  if (H5Aexists(object, name) <= 0) return std::nullopt;
  const Hdf5Id attribute = H5Aopen(object, name, H5P_DEFAULT);
  const Hdf5Id type = H5Aget_type(attribute);
  if (H5Tget_class(type) != H5T_STRING || H5Sget_simple_extent_npoints(Hdf5Id(H5Aget_space(attribute))) != 1)
    return std::nullopt;
  if (H5Tis_variable_str(type) > 0) {
    char* held = nullptr;
    if (H5Aread(attribute, type, static_cast<void*>(&held)) < 0) return std::nullopt;
    std::string text = held == nullptr ? "" : held;
    H5free_memory(held);
    return text;
  }
  std::string text(H5Tget_size(type), '\0');
  if (H5Aread(attribute, type, text.data()) < 0) return std::nullopt;
  return text.substr(0, text.find('\0'));
}

}  // namespace milgrad
