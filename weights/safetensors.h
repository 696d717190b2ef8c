#pragma once

#include <filesystem>

#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {

// Maps the file. One that milgrad wrote has a checksum, which is verified; other tensors are read when they are used.
StateDict read_safetensors(const std::filesystem::path& path);

// From a file's start.
bool is_our_safetensors(std::string_view start);

// Whole or absent. Equal state dicts give equal bytes.
void write_safetensors(const Destination& destination, const StateDict& state);

}  // namespace milgrad
