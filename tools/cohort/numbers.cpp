#include "milgrad/tools/cohort/numbers.h"

#include <algorithm>
#include <cmath>
#include <regex>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/columns.h"
#include "milgrad/tools/cohort/events.h"
#include "milgrad/tools/cohort/label_rows.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

constexpr double kLargestValue = 1e30;  // The model holds its scale in float32.

std::vector<std::string> filled_cells(const LabelRows& rows, std::string RowFacts::*field) {
  std::vector<std::string> cells;
  for (const std::optional<RowFacts>& row : rows.of_input) {
    if (row && !stands_for_blank((*row).*field)) cells.push_back((*row).*field);
  }
  return cells;
}

// "1,234" is a little over one in much of the world, and over a thousand in the rest. Another cell, such as "0,5", may
// settle it.
void refuse_ambiguous_commas(std::vector<std::string> cells, const std::string& source, const std::string& column) {
  constexpr size_t kLongestAmbiguous = 8;
  static const std::regex thousands("-?[1-9][0-9]{0,2},[0-9]{3}");
  std::erase_if(cells, [](const std::string& cell) { return cell.find(',') == std::string::npos; });
  const auto is_ambiguous = [](const std::string& cell) {
    return cell.size() <= kLongestAmbiguous && std::regex_match(cell, thousands);
  };
  if (cells.empty() || !std::ranges::all_of(cells, is_ambiguous)) return;
  fail(
      "{}: in the column '{}', the comma of {} could be a decimal point or separate thousands; save the numbers "
      "without it",
      source, column, cells[0]);
}

class NumberReader : public LabelReader {
 public:
  NumberReader(std::string source, std::string column, const LabelRows& rows)
      : source_(std::move(source)), column_(std::move(column)) {
    refuse_ambiguous_commas(filled_cells(rows, &RowFacts::label), source_, column_);
  }

  std::string read(const RowFacts& row, LabelledSlide& slide, Cohort& cohort) override {
    if (stands_for_blank(row.label)) return "with a blank " + column_;
    slide.value = parse_decimal(row.label).value_or(NAN);
    if (std::isnan(slide.value)) refuse(row, slide, "not a number");
    if (std::abs(slide.value) > kLargestValue) refuse(row, slide, fmt::format("over the limit of {}", kLargestValue));
    cohort.classes = {"all"};
    cohort.value_name = column_;
    return "";
  }

 protected:
  [[noreturn]] void refuse(const RowFacts& row, const LabelledSlide& slide, const std::string& why) const {
    fail("{}: the {} of {} is '{}', which is {}", source_, column_, slide.input.id, listed({row.label}), why);
  }

 private:
  std::string source_, column_;
};

class SurvivalReader : public NumberReader {
 public:
  SurvivalReader(const LabelOptions& options, const LabelRows& rows)
      : NumberReader(options.table, options.time_column, rows),
        event_column_(options.event_column),
        coding_(options, filled_cells(rows, &RowFacts::event)) {}

  std::string read(const RowFacts& row, LabelledSlide& slide, Cohort& cohort) override {
    const std::optional<bool> event = coding_.meaning(row.event);
    if (!event) return "with a blank " + event_column_;
    slide.event = *event;
    std::string problem = NumberReader::read(row, slide, cohort);
    if (slide.value < 0) refuse(row, slide, "negative. Mend it, or leave the cell blank");
    return problem;
  }

  const EventCoding& coding() const { return coding_; }

 private:
  std::string event_column_;
  EventCoding coding_;
};

}  // namespace

Cohort read_value_cohort(const LabelOptions& options, const std::vector<InputFile>& inputs) {
  const LabelRows rows = match_label_rows(options, inputs);
  NumberReader reader(options.table, options.value_column, rows);
  return gather_cohort(options, inputs, rows, reader);
}

Cohort read_survival_cohort(const LabelOptions& options, const std::vector<InputFile>& inputs) {
  if (options.time_column.empty() || options.event_column.empty())
    fail<UsageError>("survival needs both --time-column and --event-column");
  const LabelRows rows = match_label_rows(options, inputs);
  SurvivalReader reader(options, rows);
  Cohort cohort = gather_cohort(options, inputs, rows, reader);
  cohort.notes.push_back(fmt::format("{}: {}", options.event_column, reader.coding().description()));
  return cohort;
}

}  // namespace milgrad
