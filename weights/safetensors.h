#pragma once

#include <filesystem>

#include "milgrad/weights/state_dict.h"

namespace milgrad {

// Maps the file: tensors are read when they are used.
StateDict read_safetensors(const std::filesystem::path& path);

// Whole or absent. Equal state dicts give equal bytes.
void write_safetensors(const std::filesystem::path& path, const StateDict& state);

}  // namespace milgrad
