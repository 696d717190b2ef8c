#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <limits>
#include <locale>
#include <map>
#include <utility>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/sheet.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

// A spreadsheet takes these for formulas, unless an apostrophe comes first. Apostrophes already there are looked
// past, so that adding one can be undone.
bool looks_like_formula(std::string_view cell) {
  const size_t first = cell.find_first_not_of("' ");
  return first != cell.npos && std::string_view("=+-@\t\r").find(cell[first]) != cell.npos;
}

// Takes one cell from the front of `text`, as in RFC 4180, without the blanks around it. Nothing if a quotation mark is
// out of place.
std::optional<std::string> take_cell(std::string_view& text, char separator) {
  const std::string_view blanks = separator == '\t' ? " " : " \t";
  const std::string ends{separator, '\r', '\n', '"'};
  const auto take = [&](size_t count) {
    const std::string_view taken = text.substr(0, count);
    text.remove_prefix(taken.size());
    return taken;
  };
  std::string cell;
  take(text.find_first_not_of(blanks));
  const bool quoted = text.starts_with('"');
  for (bool first = true; text.starts_with('"'); first = false) {  // A doubled mark ends one run and starts the next.
    const size_t closing = text.find('"', 1);
    if (closing == text.npos) return std::nullopt;
    cell += take(closing).substr(first ? 1 : 0);
    take(1);
  }
  std::string_view plain = take(text.find_first_of(ends));
  plain = plain.substr(0, plain.find_last_not_of(blanks) + 1);
  if (text.starts_with('"') || (quoted && !plain.empty())) return std::nullopt;
  cell += plain;
  return cell;
}

struct ParsedText {
  Table table;
  int bad_row = 0;  // Where a misplaced quotation mark ended the parse, if one did.
};

ParsedText parse_delimited(const std::string& source, std::string_view text, char separator) {
  SheetBuilder sheet(source);
  for (int row = 1; !text.empty(); ++row) {
    for (size_t column = 0;; ++column) {
      std::optional<std::string> cell = take_cell(text, separator);
      if (!cell) return {std::move(sheet.table()), row};
      if (cell->starts_with('\'') && looks_like_formula(*cell)) cell->erase(0, 1);
      sheet.set_cell(column, *std::move(cell));
      const bool row_goes_on = text.starts_with(separator);
      text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
      if (!row_goes_on) break;
    }
    sheet.end_row(row);
  }
  return {std::move(sheet.table())};
}

// The separator that cuts the most rows into the same number of cells.
char likeliest_separator(const std::string& source, std::string_view text) {
  constexpr size_t kSampleBytes = 256 << 10;
  char best = ',';
  std::pair<int, size_t> best_fit;
  for (const char separator : {',', ';', '\t'}) {
    std::map<size_t, int> rows_of_width;
    const ParsedText sample = parse_delimited(source, text.substr(0, kSampleBytes), separator);
    for (const TableRow& row : sample.table.rows) {
      if (row.cells.size() < 2) continue;
      const size_t width = row.cells.size();
      ++rows_of_width[width];
      const std::pair fit(rows_of_width[width], width);
      if (fit <= best_fit) continue;
      best = separator;
      best_fit = fit;
    }
  }
  return best;
}

std::string from_utf16(const std::string& source, std::string_view text) {
  const size_t high = text.starts_with("\xfe") ? 0 : 1;  // Which byte of two is the high one.
  std::u16string units(text.size() / 2, 0);
  for (size_t i = 0; i < units.size(); ++i)
    units[i] = uint8_t(text[2 * i + high]) << 8 | uint8_t(text[2 * i + 1 - high]);
  std::u8string converted(3 * units.size(), 0);
  std::mbstate_t state{};
  const char16_t *end = units.data() + units.size(), *read = nullptr;
  char8_t* written = nullptr;
  std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic())
      .out(state, units.data(), end, read, converted.data(), converted.data() + converted.size(), written);
  require(read == end && text.size() % 2 == 0, "{}: cannot be read as UTF-16; save it as CSV UTF-8 or .xlsx", source);
  return {converted.data(), written};
}

}  // namespace

Table read_delimited(const std::filesystem::path& path, std::string_view text) {
  std::string converted;  // Excel's "Unicode text" and PowerShell's files start with UTF-16's byte-order mark.
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    converted = from_utf16(path, text);
    text = converted;
  }
  require(text.find('\0') == text.npos, "{}: not UTF-8 text (an old .xls, perhaps); save it as CSV UTF-8 or .xlsx",
          path.string());
  constexpr std::string_view kByteOrderMark = "\ufeff";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  ParsedText parsed = parse_delimited(path, text, likeliest_separator(path, text));
  require(parsed.bad_row == 0, "{}: row {} has a stray or unclosed quotation mark", path.string(), parsed.bad_row);
  return std::move(parsed.table);
}

CsvWriter::CsvWriter(const ColumnNames& header) {
  for (const std::string& name : header) text(name);
  end_row();
}

void CsvWriter::start_cell() {
  if (in_row_) content_ += ',';
  in_row_ = true;
}

CsvWriter& CsvWriter::text(std::string_view cell) {
  start_cell();
  const std::string guarded = fmt::format("{}{}", looks_like_formula(cell) ? "'" : "", as_utf8(cell));
  if (cell.find_first_of(",;\t\r\n\" ") == cell.npos) {
    content_ += guarded;
    return *this;
  }
  content_ += '"';
  for (const char c : guarded) content_.append(c == '"' ? 2 : 1, c);
  content_ += '"';
  return *this;
}

CsvWriter& CsvWriter::number(double cell) {
  start_cell();
  if (std::isnan(cell)) return *this;
  constexpr int kDigits = std::numeric_limits<float>::max_digits10;
  char digits[32];  // to_chars is several times as quick as fmt at a fixed precision.
  char* end = std::to_chars(digits, std::end(digits), cell, std::chars_format::general, kDigits).ptr;
  content_.append(digits, end);
  return *this;
}

CsvWriter& CsvWriter::end_row() {
  content_ += '\n';
  in_row_ = false;
  return *this;
}

}  // namespace milgrad
