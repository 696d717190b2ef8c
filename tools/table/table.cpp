#include "milgrad/tools/table/table.h"

#include <algorithm>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/sheet.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/weights/files/mapped_file.h"
#include "milgrad/weights/files/zip_file.h"

namespace milgrad {
namespace {

constexpr size_t kMaxTitleRows = 50;
constexpr size_t kMaxColumns = 16384;
constexpr size_t kMostNamesListed = 200;
constexpr uint64_t kMaxCellBytes = 2 * kMaxTableBytes;

// A sheet's likeliest header: the first row that holds most of the expected names.
struct HeaderGuess {
  size_t row = 0;
  std::set<std::string> known;
};

HeaderGuess guess_header(const Table& sheet, const std::set<std::string>& expected) {
  HeaderGuess best;
  for (size_t row = 0; row < std::min(sheet.rows.size(), kMaxTitleRows); ++row) {
    HeaderGuess guess{row};
    for (const std::string& cell : sheet.rows[row].cells) {
      if (expected.contains(column_key(cell))) guess.known.insert(column_key(cell));
    }
    if (guess.known.size() > best.known.size()) best = guess;
  }
  return best;
}

void keep_sheet(std::vector<Table>& sheets, const std::string& name, const std::filesystem::path& path) {
  if (sheets[0].sheet.empty()) fail<UsageError>("--sheet is for a workbook, and {} is text", path.string());
  std::vector<std::string> names(sheets.size());
  std::ranges::transform(sheets, names.begin(), &Table::sheet);
  std::erase_if(sheets, [&](const Table& sheet) { return folded(sheet.sheet) != folded(name); });
  require(!sheets.empty(), "{}: no sheet is named '{}'; it has: {}", path.string(), name,
          listed(names, kMostNamesListed));
}

// Makes row `index` the header, and drops what is above it and its repeats.
void take_header(Table& table, size_t index) {
  table.header = table.rows[index].cells;
  table.rows.erase(table.rows.begin(), table.rows.begin() + index + 1);
  std::erase_if(table.rows, [&](const TableRow& row) { return row.cells == table.header; });
}

}  // namespace

std::string column_key(const std::string& name) {
  std::string key = folded(name);
  std::erase_if(key, [](char c) { return c == '_' || c == '-' || c == '.'; });
  return key;
}

const std::string& TableRow::operator[](size_t column) const {
  static const std::string blank;
  return column < cells.size() ? cells[column] : blank;
}

void SheetBuilder::set_cell(size_t column, std::string text) {
  if (text.empty()) return;
  require(column < kMaxColumns, "{}: over the limit of {} columns", table_.source, kMaxColumns);
  bytes_ += text.size() + sizeof(std::string) * (column + 1 - std::min(column, cells_.size()));
  require(bytes_ <= kMaxCellBytes, "{}: its cells are over the limit of {} bytes", table_.source, kMaxCellBytes);
  if (cells_.size() <= column) cells_.resize(column + 1);
  cells_[column] = std::move(text);
}

void SheetBuilder::end_row(int number) {
  const bool blank = std::ranges::all_of(cells_, [](const std::string& cell) { return trimmed(cell).empty(); });
  if (!blank) table_.rows.push_back({number, {std::move_iterator(cells_.begin()), std::move_iterator(cells_.end())}});
  bytes_ += sizeof(TableRow);
  cells_.clear();
}

std::optional<size_t> Table::find(const ColumnNames& names) const {
  for (const std::string& name : names) {
    const std::string key = column_key(name);
    std::vector<size_t> matches;
    for (size_t i = 0; i < header.size(); ++i) {
      if (!key.empty() && column_key(header[i]) == key) matches.push_back(i);
    }
    if (matches.empty()) continue;
    if (matches.size() > 1) std::erase_if(matches, [&](size_t i) { return header[i] != name; });
    require(matches.size() == 1, "{}: more than one column is named '{}'", source, name);
    return matches[0];
  }
  return std::nullopt;
}

size_t Table::column(const ColumnNames& names) const {
  if (const auto found = find(names)) return *found;
  const ColumnNames& shown = header.empty() && !rows.empty() ? rows[0].cells : header;
  fail("{}: no column is named '{}'; it has: {}", source, names.at(0), listed(shown, kMostNamesListed));
}

Table read_table(const std::filesystem::path& path, const ColumnNames& expected, const std::string& sheet_name) {
  const MappedFile file(path);
  require(file.bytes.size() <= kMaxTableBytes, "{}: over the limit of {} bytes", path.string(), kMaxTableBytes);
  std::vector<Table> sheets;
  if (starts_as_zip(file.text())) {
    sheets = read_visible_sheets(path);
  } else {
    sheets.push_back(read_delimited(path, file.text()));
  }
  std::erase_if(sheets, [](const Table& sheet) { return sheet.rows.empty(); });
  require(!sheets.empty(), "{}: the table is empty", path.string());
  if (!sheet_name.empty()) keep_sheet(sheets, sheet_name, path);

  std::set<std::string> keys;
  for (const std::string& name : expected) keys.insert(column_key(name));
  keys.erase("");
  std::vector<HeaderGuess> guesses(sheets.size());
  std::ranges::transform(sheets, guesses.begin(), [&](const Table& sheet) { return guess_header(sheet, keys); });
  const auto guess = std::ranges::max_element(guesses, {}, [](const HeaderGuess& one) { return one.known.size(); });
  Table* best = &sheets[guess - guesses.begin()];
  const bool has_header = !guess->known.empty();
  if (has_header) take_header(*best, guess->row);
  for (size_t i = 0; i < sheets.size(); ++i) {
    if (&sheets[i] != best && guesses[i].known == guess->known) best->rival_sheets.push_back(sheets[i].sheet);
  }
  // In text, a cell beyond the header means that a separator inside a value has shifted the others.
  for (const TableRow& row : best->rows) {
    require(!has_header || starts_as_zip(file.text()) || row.cells.size() <= best->header.size(),
            "{}: row {} has {} cells under a header of {}; put quotes around a value that holds the separator",
            best->source, row.number, row.cells.size(), best->header.size());
  }
  return std::move(*best);
}

}  // namespace milgrad
