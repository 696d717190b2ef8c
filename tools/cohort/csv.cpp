#include <csv.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <exception>
#include <iterator>
#include <map>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/sheet.h"

namespace milgrad {
namespace {

// A spreadsheet takes these for formulas, unless an apostrophe comes first. Apostrophes already there are looked
// past, so that adding one can be undone.
bool looks_like_formula(std::string_view cell) {
  const size_t first = cell.find_first_not_of("' ");
  return first != cell.npos && std::string_view("=+-@\t\r").find(cell[first]) != cell.npos;
}

struct CsvParse {
  SheetBuilder sheet;
  size_t column = 0;
  int row = 1;
  bool after_return = false;
  std::exception_ptr failure;  // Exceptions must not cross libcsv.

  static void on_cell(void* bytes, size_t size, void* context) {
    auto& self = *static_cast<CsvParse*>(context);
    std::string_view cell(static_cast<const char*>(bytes), size);
    if (cell.starts_with('\'') && looks_like_formula(cell)) cell.remove_prefix(1);
    try {
      if (!self.failure) self.sheet.set_cell(self.column++, std::string(cell));
    } catch (...) {
      self.failure = std::current_exception();
    }
  }

  static void on_row(int end, void* context) {
    auto& self = *static_cast<CsvParse*>(context);
    const bool second_half_of_crlf = end == '\n' && self.after_return && self.column == 0;
    if (!second_half_of_crlf) self.sheet.end_row(self.row++);
    self.after_return = end == '\r';
    self.column = 0;
  }
};

struct ParsedText {
  Table table;
  int bad_row = 0;  // Where a misplaced quotation mark ended the parse, if one did.
};

ParsedText parse_delimited(const std::string& source, std::string_view text, char separator) {
  csv_parser parser;
  csv_init(&parser, CSV_REPALL_NL | CSV_STRICT | CSV_STRICT_FINI);
  csv_set_delim(&parser, separator);
  csv_set_blk_size(&parser, 1 << 20);
  CsvParse parse{SheetBuilder(source)};
  const bool whole =
      csv_parse(&parser, text.data(), text.size(), CsvParse::on_cell, CsvParse::on_row, &parse) == text.size() &&
      csv_fini(&parser, CsvParse::on_cell, CsvParse::on_row, &parse) == 0;
  csv_free(&parser);
  if (parse.failure) std::rethrow_exception(parse.failure);
  return {std::move(parse.sheet.table()), whole ? 0 : parse.row};
}

// The separator that cuts the most rows into the same number of cells.
char likeliest_separator(const std::string& source, std::string_view text) {
  char best = ',';
  std::pair<int, size_t> best_fit;
  for (const char separator : {',', ';', '\t'}) {
    std::map<size_t, int> rows_of_width;
    const ParsedText sample = parse_delimited(source, text.substr(0, 1 << 18), separator);
    for (const TableRow& row : sample.table.rows) {
      if (row.cells.size() < 2) continue;
      const std::pair fit(++rows_of_width[row.cells.size()], row.cells.size());
      if (fit > best_fit) std::tie(best, best_fit) = std::pair(separator, fit);
    }
  }
  return best;
}

}  // namespace

Table read_delimited(const std::filesystem::path& path, std::string_view text) {
  require(text.find('\0') == text.npos, "{}: not UTF-8 text (UTF-16 or .xls, perhaps); save it as CSV UTF-8 or .xlsx",
          path.string());
  if (text.starts_with("\ufeff")) text.remove_prefix(3);
  ParsedText parsed = parse_delimited(path, text, likeliest_separator(path, text));
  require(parsed.bad_row == 0, "{}: row {} has a stray or unclosed quotation mark", path.string(), parsed.bad_row);
  return std::move(parsed.table);
}

CsvWriter::CsvWriter(const ColumnNames& header) {
  for (const std::string& name : header) text(name);
  end_row();
}

void CsvWriter::start_cell() {
  if (std::exchange(in_row_, true)) content_ += ',';
}

CsvWriter& CsvWriter::text(std::string_view cell) {
  start_cell();
  const std::string guarded = fmt::format("{}{}", looks_like_formula(cell) ? "'" : "", cell);
  if (cell.find_first_of(",;\t\r\n\" ") == cell.npos) {
    content_ += guarded;
    return *this;
  }
  std::string quoted(2 * guarded.size() + 2, '\0');
  content_.append(quoted, 0, csv_write(quoted.data(), quoted.size(), guarded.data(), guarded.size()));
  return *this;
}

CsvWriter& CsvWriter::number(double cell) {
  start_cell();
  char digits[32];  // to_chars is several times as quick as fmt at a fixed precision.
  if (!std::isnan(cell))
    content_.append(digits, std::to_chars(digits, std::end(digits), cell, std::chars_format::general, 9).ptr);
  return *this;
}

CsvWriter& CsvWriter::end_row() {
  content_ += '\n';
  in_row_ = false;
  return *this;
}

}  // namespace milgrad
