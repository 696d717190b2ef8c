#include "milgrad/tools/report/html.h"

#include <fmt/args.h>

#include <cmath>

#include "milgrad/tools/metrics/metrics_file.h"
#include "milgrad/tools/slide/jpeg.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

std::string page_file(const std::string& name) {
  static const std::map<std::string_view, std::string_view> files = {
#include "page_files.inc"
  };
  return std::string(files.at(name));
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string safe;
  for (const unsigned char c : as_utf8(text)) {
    if (std::string_view("&<>\"'").find(static_cast<char>(c)) != std::string_view::npos) {
      safe += fmt::format("&#{:d};", c);
    } else {
      safe += c < ' ' ? ' ' : static_cast<char>(c);  // XML has no control characters.
    }
  }
  return safe;
}

Html base64(std::span<const std::byte> bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  // Three bytes of 8 bits become four digits of 6.
  std::string text((bytes.size() + 2) / 3 * 4, '=');
  for (size_t i = 0; i < bytes.size(); i += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - i);
    uint32_t group = 0;
    for (size_t j = 0; j < count; ++j) group |= std::to_integer<uint32_t>(bytes[i + j]) << (16 - 8 * j);
    for (size_t j = 0; j <= count; ++j) text[i / 3 * 4 + j] = kDigits[group >> (18 - 6 * j) & 63];
  }
  return Html(std::move(text));
}

Html jpeg_url(const Image& image, int quality) {
  const std::vector<uint8_t> stream = encode_jpeg(image, quality);
  return html("data:image/jpeg;base64,{}", base64(std::as_bytes(std::span(stream))));
}

Html url_part(std::string_view name) {
  Html part;
  for (const unsigned char c : name) {
    constexpr int kAsciiEnd = 128;
    const bool plain = c < kAsciiEnd && (std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.');
    part.markup += plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return part;
}

Html number_cell(double value) {
  return std::isnan(value) ? Html("<td></td>") : html(R"(<td data-value="{:.9g}">{}</td>)", value, figure_text(value));
}

Html estimate_cell(const Estimate& estimate) {
  if (std::isnan(estimate.low)) return number_cell(estimate.value);
  return html(R"(<td data-value="{:.9g}">{} <small>{} to {}</small></td>)", estimate.value, figure_text(estimate.value),
              figure_text(estimate.low), figure_text(estimate.high));
}

Html plain_table(const std::vector<std::string>& header, const Html& rows) {
  Html cells;
  for (const std::string& name : header) cells += html("<th>{}</th>", name);
  return html(R"(<div class="plain"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>)", cells, rows);
}

Html remark_list(const std::vector<std::string>& notes) {
  Html warnings, others;
  int other_count = 0;
  for (const std::string& note : notes) {
    if (note.starts_with("warning")) {
      warnings += html(R"(<li class="warning">{}</li>)", note);
    } else {
      others += html("<li>{}</li>", note);
      ++other_count;
    }
  }
  Html list = html(R"(<ul class="remarks">{}</ul>)", warnings);
  if (other_count > 0) {
    list +=
        html(R"(<details{}><summary>What was left out or assumed ({})</summary><ul class="remarks">{}</ul></details>)",
             warnings.markup.empty() ? " open" : "", other_count, others);
  }
  return list;
}

Html sortable_table(const std::vector<std::string>& header, const Html& rows) {
  Html cells;
  for (const std::string& name : header) cells += html("<th><button>{}</button></th>", name);
  return filled("table.html", {{"header", cells}, {"rows", rows}});
}

Html filled(const std::string& file, const Slots& slots) {
  fmt::dynamic_format_arg_store<fmt::format_context> values;
  for (const auto& [name, part] : slots) values.push_back(fmt::arg(name.c_str(), std::cref(part.markup)));
  return Html(fmt::vformat(page_file(file), values));
}

void write_page(const Destination& destination, const std::string& title, const Html& body, const std::string& script) {
  const Slots slots = {{"title", html("{}", title)},
                       {"style", Html(page_file("style.css"))},
                       {"body", body},
                       {"version", Html(MILGRAD_VERSION)},
                       {"script", Html(page_file(script))}};
  write_whole(destination, filled("page.html", slots).markup);
}

}  // namespace milgrad
