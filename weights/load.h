#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "milgrad/weights/hub.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {

// Whether these could be the first bytes of a safetensors or PyTorch file.
bool starts_as_weights(std::string_view bytes);

// A safetensors or PyTorch file, told apart by content, with its tensors named as they were saved.
StateDict read_weights(const std::filesystem::path& path);

// Weights with canonical names, from a file, from a folder that is a copy of a repository, or from the hub:
// "owner/model", or "owner/model:file" to choose the file. They may be in shards. A vision transformer gets the
// settings of its config files, and no conventions: load_encoder() adds those. It never substitutes other weights.
StateDict load_weights(const std::string& name_or_path, const DownloadProgress& progress = {});

}  // namespace milgrad
