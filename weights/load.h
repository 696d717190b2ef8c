#pragma once

#include <filesystem>
#include <string>

#include "milgrad/weights/hub.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {

// A safetensors or PyTorch file, told apart by content, with its tensors named as they were saved.
StateDict read_weights(const std::filesystem::path& path);

// Weights with canonical names, from a file, from a folder that is a copy of a repository, or from the hub:
// "owner/model", or "owner/model:file" for a file other than model.safetensors. A vision transformer gets the settings
// of its config files. It never substitutes other weights.
StateDict load_weights(const std::string& name_or_path, const DownloadProgress& progress = {});

}  // namespace milgrad
