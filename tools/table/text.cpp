#include "milgrad/tools/table/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <span>

namespace milgrad {
namespace {

// Nothing if `text` is not UTF-8.
std::optional<std::string> unicode_folded(std::string_view text) {
  const auto is_ascii = [](unsigned char c) { return c < 0x80; };
  if (std::ranges::all_of(text, is_ascii)) return std::string(text);
  constexpr auto kOptions = UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE | UTF8PROC_LUMP;
  uint8_t* mapped = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &mapped,
                                 static_cast<utf8proc_option_t>(kOptions));
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(mapped, std::free);
  return size < 0 ? std::nullopt : std::optional(std::string(mapped, mapped + size));
}

}  // namespace

std::string trimmed(std::string_view text) {
  // Nearly every cell of a large table leaves here.
  const auto is_visible_ascii = [](char c) { return c > ' ' && c <= '~'; };
  if (!text.empty() && is_visible_ascii(text.front()) && is_visible_ascii(text.back())) return std::string(text);
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\r", "\n", "\u00a0", "\u200b", "\ufeff"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return std::string(text);
}

std::string folded(std::string_view text) {
  std::string key = unicode_folded(as_utf8(text)).value_or(std::string(text));
  std::erase_if(key, [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); });
  for (char& c : key) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  key.erase(key.find_last_not_of('.') + 1);
  // pandas saves 123 as 123.0 when its column has a blank.
  if (key.size() > 2 && key.ends_with(".0") && key.find_first_not_of("0123456789") == key.size() - 2) {
    key.resize(key.size() - 2);
  }
  return key;
}

bool is_utf8(std::string_view text) { return unicode_folded(text).has_value(); }

std::string as_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto* next = reinterpret_cast<const uint8_t*>(bytes.data());
    int32_t character = 0;
    const auto length = utf8proc_iterate(next, std::ssize(bytes), &character);
    if (length > 0) {
      text += bytes.substr(0, length);
    } else {
      text += fmt::format("%{:02X}", *next);
    }
    bytes.remove_prefix(length > 0 ? length : 1);
  }
  return text;
}

std::optional<double> parse_decimal(std::string_view text) {
  std::string digits = trimmed(text);
  std::ranges::replace(digits, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::string listed(const std::vector<std::string>& items, size_t most) {
  const size_t shown = std::min(most, items.size());
  std::string text = fmt::format("{}", fmt::join(std::span(items).first(shown), ", "));
  if (shown < items.size()) text += fmt::format(" and {} more", items.size() - shown);
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

}  // namespace milgrad
