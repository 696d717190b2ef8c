#pragma once

#include <vector>

#include "milgrad/tools/features/hdf5_file.h"

namespace milgrad {

// Writes the layouts of other tools.
struct ForeignFile {
  explicit ForeignFile(const std::filesystem::path& path)
      : file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT)) {}

  Hdf5Id dataset(const char* name, std::vector<hsize_t> shape, const std::vector<float>& values,
                 bool half = false) const {
    const Hdf5Id type = H5Tcopy(H5T_IEEE_F32LE);
    if (half) {
      H5Tset_fields(type, 15, 10, 5, 0, 10);
      H5Tset_size(type, 2);
      H5Tset_ebias(type, 15);
    }
    const Hdf5Id space = H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr);
    Hdf5Id made = H5Dcreate2(file, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    if (!values.empty()) H5Dwrite(made, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data());
    return made;
  }
  static void put(hid_t object, const char* name, hid_t type, const void* value) {
    H5Awrite(Hdf5Id(H5Acreate2(object, name, type, Hdf5Id(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT)), type,
             value);
  }
  static void put(hid_t object, const char* name, double value) { put(object, name, H5T_NATIVE_DOUBLE, &value); }
  static void put(hid_t object, const char* name, std::string_view text) {
    const Hdf5Id type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, text.size());
    put(object, name, type, text.data());
  }

  Hdf5Id file;
};

}  // namespace milgrad
