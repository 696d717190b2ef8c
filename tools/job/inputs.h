#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "milgrad/tools/table/ids.h"

namespace milgrad {

enum class InputKind { kSlide, kFeatures };

struct InputFile {
  std::string id;  // UTF-8, unique among the inputs, and safe as one part of an output path.
  std::filesystem::path path;
  InputKind kind = InputKind::kSlide;
};

// The files named, and the slides and feature files in the folders named, at any depth, sorted by id. `only` keeps one
// kind from the folders. Fails if there are none, or if two files have one id.
std::vector<InputFile> list_inputs(const std::vector<std::filesystem::path>& files_or_folders,
                                   std::optional<InputKind> only = std::nullopt);

}  // namespace milgrad
