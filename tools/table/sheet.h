#pragma once

#include "milgrad/tools/table/table.h"

// What the readers behind read_table() share.
namespace milgrad {

constexpr uint64_t kMaxTableBytes = 256 << 20;

// Collects a sheet's cells, within the limits on a table's size.
class SheetBuilder {
 public:
  explicit SheetBuilder(std::string source) : table_{.source = std::move(source)} {}

  void set_cell(size_t column, std::string text);
  void end_row(int number);
  Table& table() { return table_; }

 private:
  Table table_;
  std::vector<std::string> cells_;
  uint64_t bytes_ = 0;
};

// Rows with no header picked yet.
Table read_delimited(const std::filesystem::path& path, std::string_view text);
std::vector<Table> read_visible_sheets(const std::filesystem::path& workbook);

}  // namespace milgrad
