#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

namespace milgrad {

// In lower case and without surrounding spaces: the form in which names are compared.
inline std::string plain_name(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  std::string name(text.substr(0, text.find_last_not_of(kSpaces) + 1));
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name;
}

// A finite number with a decimal point or comma: scanners and viewers write in their machine's locale.
inline std::optional<double> parse_decimal(std::string_view text) {
  std::string digits = plain_name(text);
  std::ranges::replace(digits, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

}  // namespace milgrad
