#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace milgrad {

// Where a file goes. A plain path will do, and whatever is there is then replaced. Commands get their destinations from
// an OutputFolder, whose `approve` sees the finished temporary file and throws if it may not take the path.
struct Destination {
  using Approve = std::function<void(const std::filesystem::path& finished)>;

  template <std::convertible_to<std::filesystem::path> Path>
  Destination(const Path& plain) : path(plain) {}
  Destination(std::filesystem::path guarded, Approve guard) : path(std::move(guarded)), approve(std::move(guard)) {}

  std::filesystem::path path;
  Approve approve;
};

// Has `write` fill a temporary file beside the destination, then flushes and renames it, so that it is whole or absent
// whenever the program stops. Creates missing folders. `write` must truncate the file, and throw if it fails.
void write_whole(const Destination& destination, const std::function<void(const std::filesystem::path&)>& write);
void write_whole(const Destination& destination, std::string_view content);

// The file's bytes. Refuses one over `max_bytes` without reading it.
std::string read_whole(const std::filesystem::path& path, uintmax_t max_bytes);

// The first few thousand bytes, which tell what kind of file it is. Empty unless it is a regular file that can be read.
std::string file_start(const std::filesystem::path& path);

}  // namespace milgrad
