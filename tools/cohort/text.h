#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace milgrad {

// Without the spaces around it, no-break spaces included.
std::string trimmed(std::string_view text);

// What remains of a label or an id when case, spaces and a whole number's ".0" are ignored.
std::string folded(std::string_view text);

bool is_utf8(const std::string& text);

// "a, b, c and 7 more", for a message.
std::string listed(const std::vector<std::string>& items, size_t most = 10);

}  // namespace milgrad
