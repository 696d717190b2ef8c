#pragma once

#include <tiffio.h>

#include <filesystem>
#include <memory>
#include <mutex>

namespace milgrad {

using TiffFile = std::unique_ptr<TIFF, decltype(&TIFFClose)>;

// Null on failure. libtiff's own printing is turned off, since callers report failures with the file's name.
inline TiffFile open_tiff(const std::filesystem::path& path, const char* mode) {
  static std::once_flag silenced;
  std::call_once(silenced, [] {
    TIFFSetWarningHandler(nullptr);
    TIFFSetErrorHandler(nullptr);
  });
  return {TIFFOpen(path.c_str(), mode), TIFFClose};
}

}  // namespace milgrad
