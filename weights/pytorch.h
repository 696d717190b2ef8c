#pragma once

#include <filesystem>
#include <string_view>

#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {

enum class Contents { kValues, kShapesOnly };

bool starts_as_pytorch(std::string_view bytes);

// Reads either of torch.save's containers without running pickled code. The file may hold a state dict, a checkpoint
// with one under "state_dict", "model_state_dict" or "model", or a bare tensor, which gets the empty name.
StateDict read_pytorch(const std::filesystem::path& path, Contents contents = Contents::kValues);

// Writes the zip container, which torch.load(weights_only=True) reads. It has no place for the metadata.
void write_pytorch(const Destination& destination, const StateDict& state);

// From a file's start.
bool is_our_pytorch(std::string_view start);

}  // namespace milgrad
