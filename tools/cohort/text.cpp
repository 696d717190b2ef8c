#include "milgrad/tools/cohort/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <locale>
#include <optional>
#include <span>

namespace milgrad {
namespace {

using Utf8Codec = std::codecvt<wchar_t, char, std::mbstate_t>;

const std::locale& utf8_locale() {
  static const std::locale locale("C.UTF-8");
  return locale;
}

std::optional<std::wstring> decode_utf8(std::string_view text) {
  std::wstring wide(text.size(), 0);
  std::mbstate_t state{};
  const char* read = nullptr;
  wchar_t* written = nullptr;
  const auto result = std::use_facet<Utf8Codec>(utf8_locale())
                          .in(state, text.begin(), text.end(), read, wide.data(), wide.data() + wide.size(), written);
  if (result != Utf8Codec::ok || std::mbsinit(&state) == 0) return std::nullopt;
  wide.resize(written - wide.data());
  return wide;
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

}  // namespace

std::string trimmed(std::string_view text) {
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
  std::string key;
  const auto wide = is_ascii(text) ? std::nullopt : decode_utf8(text);
  if (wide) {
    for (const wchar_t c : *wide) {
      if (std::isspace(c, utf8_locale()) || std::wstring_view(L"\u00a0\u200b\u202f\ufeff").find(c) < 4) continue;
      const wchar_t lower = std::tolower(c, utf8_locale());
      key += lower < 0x80 ? std::string(1, static_cast<char>(lower))
                          : fmt::format("\\u{:x}", std::bit_cast<uint32_t>(lower));
    }
  } else {
    for (const unsigned char c : text) {
      if (std::isspace(c) == 0) key += static_cast<char>(std::tolower(c));
    }
  }
  // pandas saves 123 as 123.0 when its column has a blank.
  if (key.size() > 2 && key.ends_with(".0") && key.find_first_not_of("0123456789") == key.size() - 2) {
    key.resize(key.size() - 2);
  }
  return key;
}

bool is_utf8(const std::string& text) { return is_ascii(text) || decode_utf8(text); }

std::string listed(const std::vector<std::string>& items, size_t most) {
  const size_t shown = std::min(most, items.size());
  std::string text = fmt::format("{}", fmt::join(std::span(items).first(shown), ", "));
  if (shown < items.size()) text += fmt::format(" and {} more", items.size() - shown);
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

}  // namespace milgrad
