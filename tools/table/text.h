#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace milgrad {

// Without the spaces around it, no-break spaces included.
std::string trimmed(std::string_view text);

// The form in which names, labels and ids are compared. It ignores case, spaces, Unicode's other ways to write a
// character, final periods, and a whole number's ".0".
std::string folded(std::string_view text);

bool is_utf8(std::string_view text);
// File names are bytes, and tables and pages are UTF-8. Each byte that is not becomes a code such as "%E9".
std::string as_utf8(std::string_view bytes);

// A finite number with a decimal point or comma: scanners and viewers write in their machine's locale.
std::optional<double> parse_decimal(std::string_view text);

// "a, b, c and 7 more", for a message.
std::string listed(const std::vector<std::string>& items, size_t most = 10);

}  // namespace milgrad
