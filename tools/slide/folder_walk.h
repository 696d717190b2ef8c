#pragma once

#include <filesystem>
#include <vector>

namespace milgrad {

// The files under a folder, at any depth and through links, in no particular order. It leaves out what is hidden, and
// the pictures that `extract` and `predict` drew, which would pass for slides and tiles.
std::vector<std::filesystem::path> files_under(const std::filesystem::path& folder);

}  // namespace milgrad
