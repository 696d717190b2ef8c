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

// "1,234" is a little over one in much of the world, and over a thousand in the rest. So is "1.234" among whole
// numbers. Another cell, such as "0,5", may settle it.
void refuse_thousands_marks(const std::vector<std::string>& cells, const std::string& source,
                            const std::string& column) {
  constexpr size_t kLongestAmbiguous = 8;
  static const std::regex thousands("-?[1-9][0-9]{0,2}[.,][0-9]{3}");
  const auto is_ambiguous = [](const std::string& cell) {
    return cell.size() <= kLongestAmbiguous && std::regex_match(cell, thousands);
  };
  for (const char mark : {',', '.'}) {
    std::vector<std::string> marked = cells;
    std::erase_if(marked, [&](const std::string& cell) { return cell.find(mark) == std::string::npos; });
    const bool is_usual_decimal_point = mark == '.' && marked.size() == cells.size();
    if (marked.empty() || is_usual_decimal_point || !std::ranges::all_of(marked, is_ambiguous)) continue;
    fail(
        "{}: in the column '{}', the '{}' of {} could be a decimal point or separate thousands; save the numbers "
        "without "
        "a separator of thousands, or with another number of decimals",
        source, column, mark, marked[0]);
  }
}

std::optional<double> parse_label_number(const std::string& cell) {
  constexpr std::string_view kTypesetMinus = "−";
  if (!cell.starts_with(kTypesetMinus)) return parse_decimal(cell);
  return parse_decimal(fmt::format("-{}", cell.substr(kTypesetMinus.size())));
}

// A column of days to death is blank for the living, and one of crosses is blank for the censored. Leaving those out
// would keep only the patients who did worst.
void refuse_losing_the_censored(const Cohort& cohort, const LabelRows& rows, const LabelOptions& options) {
  constexpr double kMostBlankShare = 0.1;
  if (!std::ranges::all_of(cohort.slides, &LabelledSlide::event)) return;
  const auto is_half_filled = [](const std::optional<RowFacts>& row) {
    return row && stands_for_blank(row->label) != row->event.empty();
  };
  const int64_t blank = std::ranges::count_if(rows.of_input, is_half_filled);
  require(static_cast<double>(blank) <= kMostBlankShare * static_cast<double>(cohort.slides.size()),
          "{}: no patient is censored, and {} slides have a blank in only one of '{}' and '{}'. A patient without the "
          "event "
          "needs the time of the last follow-up, and a cell such as 0 or Alive",
          options.table.string(), blank, options.time_column, options.event_column);
}

class NumberReader : public LabelReader {
 public:
  NumberReader(std::string source, std::string column, const LabelRows& rows)
      : source_(std::move(source)), column_(std::move(column)) {
    refuse_thousands_marks(filled_cells(rows, &RowFacts::label), source_, column_);
  }

  std::string read(const RowFacts& row, LabelledSlide& slide, Cohort& cohort) override {
    if (stands_for_blank(row.label)) return "with a blank " + column_;
    slide.value = parse_label_number(row.label).value_or(NAN);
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
  if (column_key(options.time_column) == column_key(options.event_column))
    fail<UsageError>("--time-column and --event-column must be two different columns");
  const LabelRows rows = match_label_rows(options, inputs);
  SurvivalReader reader(options, rows);
  Cohort cohort = gather_cohort(options, inputs, rows, reader);
  refuse_losing_the_censored(cohort, rows, options);
  cohort.notes.push_back(fmt::format("{}: {}", options.event_column, reader.coding().description()));
  return cohort;
}

}  // namespace milgrad
