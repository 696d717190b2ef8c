#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/metrics/resampling.h"
#include "milgrad/tools/slide/image.h"
#include "milgrad/weights/files/whole_file.h"

// What the pages and plots are made of. Text reaches them only through html(), which keeps it text.
namespace milgrad {

// Markup, as opposed to text.
struct Html {
  Html() = default;
  explicit Html(std::string trusted) : markup(std::move(trusted)) {}
  void operator+=(const Html& more) { markup += more.markup; }

  std::string markup;
};

// Safe between tags and in a quoted attribute, of HTML and of SVG.
std::string escaped(std::string_view text);
inline const std::string& escaped(const Html& part) { return part.markup; }
template <class Number>
requires std::is_arithmetic_v<Number> Number escaped(Number number) { return number; }

// As fmt::format, with every argument escaped unless it is Html.
template <class... Args>
Html html(std::string_view pattern, const Args&... args) {
  return Html(fmt::format(fmt::runtime(pattern), escaped(args)...));
}

Html base64(std::span<const std::byte> bytes);
Html jpeg_url(const Image& image, int quality);
// A file's name as one part of a relative link.
Html url_part(std::string_view name);

// Shows a few digits, and sorts by all. NaN leaves the cell empty.
Html number_cell(double value);
// The figure, with its interval under it.
Html estimate_cell(const Estimate& estimate);
Html plain_table(const std::vector<std::string>& header, const Html& rows);
// A list of notes. The warnings come first, and the rest is folded away behind them.
Html remark_list(const std::vector<std::string>& notes);
// `rows` holds <tr> elements. table.js sorts and filters them.
Html sortable_table(const std::vector<std::string>& header, const Html& rows);

using Slots = std::map<std::string, Html>;
// A file of pages/, with each {name} replaced.
Html filled(const std::string& file, const Slots& slots);
// Writes a page that needs no other file for its style and its `script`, a file of pages/.
void write_page(const Destination& destination, const std::string& title, const Html& body,
                const std::string& script = "table.js");

}  // namespace milgrad
