#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace milgrad {

using ColumnNames = std::vector<std::string>;

struct TableRow {
  int number = 0;  // As a spreadsheet shows it.
  std::vector<std::string> cells;

  const std::string& operator[](size_t column) const;  // Empty beyond the row's end.
};

struct Table {
  std::string source;                     // The file, and the sheet of a workbook, for messages.
  ColumnNames header;                     // Empty if no row looks like one.
  std::vector<TableRow> rows;             // Those under the header, without the empty ones.
  std::string sheet;                      // Its name in a workbook.
  std::vector<std::string> rival_sheets;  // Those that have the same of the expected columns.

  // The column of the first of `names` that the header has, ignoring case, spaces, '_', '-' and '.'.
  std::optional<size_t> find(const ColumnNames& names) const;
  // The same, but fails with the columns that there are.
  size_t column(const ColumnNames& names) const;
};

// Reads a workbook (xlsx), or UTF-8 or UTF-16 text separated by commas, semicolons or tabs. The header is the row, near
// the top of a visible sheet, that holds most of the `expected` names. `sheet_name` keeps to the one of that name.
Table read_table(const std::filesystem::path& path, const ColumnNames& expected, const std::string& sheet_name = {});

// The form in which columns' names are compared.
std::string column_key(const std::string& name);

// Builds CSV that read_table() reads back unchanged, and in which a spreadsheet runs no text as a formula.
class CsvWriter {
 public:
  CsvWriter() = default;
  explicit CsvWriter(const ColumnNames& header);

  CsvWriter& text(std::string_view cell);
  CsvWriter& number(double cell);  // To nine significant digits, which keep a float. NaN leaves the cell blank.
  CsvWriter& end_row();

  const std::string& content() const { return content_; }  // For write_whole().

 private:
  void start_cell();

  std::string content_;
  bool in_row_ = false;
};

}  // namespace milgrad
