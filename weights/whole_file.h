#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace milgrad {

// Has `write` fill a temporary file beside `path`, then flushes and renames it, so that `path` is whole or absent
// whenever the program stops. Creates missing folders. `write` must truncate the file, and throw if it fails.
void write_whole(const std::filesystem::path& path, const std::function<void(const std::filesystem::path&)>& write);
void write_whole(const std::filesystem::path& path, std::string_view content);

// The file's bytes. Refuses one over `max_bytes` without reading it.
std::string read_whole(const std::filesystem::path& path, uintmax_t max_bytes);

}  // namespace milgrad
