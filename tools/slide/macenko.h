#pragma once

#include <cstdint>
#include <span>

namespace milgrad {

// Macenko's stain normalisation (ISBI 2009) of one tile's RGB pixels, in place, to the customary reference stains.
// Returns false, and leaves the tile as it is, when it has too little stain or only one colour.
bool normalise_stains(std::span<uint8_t> pixels);

}  // namespace milgrad
