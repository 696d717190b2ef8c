#pragma once

#include <string_view>

#include "milgrad/tools/slide/jpeg.h"

namespace milgrad {

inline constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1a\n";

// Gives the stored samples as 8-bit RGB: alpha is dropped, and gamma is not applied. A damaged file throws.
Image decode_png(std::string_view file, const MakeImage& make);

std::string encode_png(const Image& image);

}  // namespace milgrad
