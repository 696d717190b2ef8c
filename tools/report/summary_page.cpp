#include "milgrad/tools/report/summary_page.h"

#include <algorithm>
#include <cmath>

#include "milgrad/tools/metrics/metrics_file.h"
#include "milgrad/tools/report/html.h"
#include "milgrad/tools/table/table.h"

namespace milgrad {
namespace {

const char* unit_of(const SummaryRow& row) { return row.by_patient ? "patients" : "slides"; }

std::string chance_text(double chance) { return std::isnan(chance) ? "–" : fmt::format("{:.2g}", chance); }

Html chance_cell(double chance) {
  return std::isnan(chance) ? Html("<td></td>")
                            : html(R"(<td data-value="{:.9g}">{}</td>)", chance, chance_text(chance));
}

}  // namespace

std::string Summary::text() const {
  size_t width = 0;
  for (const SummaryRow& row : rows) width = std::max(width, row.target.size());
  std::string lines;
  for (const SummaryRow& row : rows) {
    lines += fmt::format("{:<{}}  {:<10} {:>5} {:<8}  {:<7} {:6.3f}  95 % interval {:.3f} to {:.3f}  q = {}\n",
                         row.target, width, row.set, row.count, unit_of(row), row.figure, row.estimate.value,
                         row.estimate.low, row.estimate.high, chance_text(row.q_value));
  }
  for (const std::string& note : notes) lines += note + "\n";
  return lines;
}

void write_summary(const OutputFolder& folder, const Summary& summary, const std::string& command) {
  CsvWriter table({"target", "folder", "set", "unit", "count", "figure", "value", "low", "high", "p_value", "q_value"});
  Html rows;
  for (const SummaryRow& row : summary.rows) {
    table.text(row.target).text(row.folder).text(row.set).text(unit_of(row)).number(row.count).text(row.figure);
    table.number(row.estimate.value).number(row.estimate.low).number(row.estimate.high);
    table.number(row.p_value).number(row.q_value).end_row();
    rows += html(R"(<tr><td><a href="{}/report.html">{}</a></td><td>{}</td><td>{} {}</td><td>{}</td>{}{}{}</tr>)",
                 url_part(row.folder), row.target, row.set, row.count, unit_of(row), figure_title(row.figure),
                 estimate_cell(row.estimate), chance_cell(row.p_value), chance_cell(row.q_value));
  }
  write_whole(folder.file("summary.csv"), table.content());
  const ColumnNames header = {"Target", "Set", "Size", "Figure", "Value and 95 % interval", "p", "q"};
  write_page(folder.file("summary.html"), "Summary",
             filled("summary.html", {{"remarks", remark_list(summary.notes)},
                                     {"table", sortable_table(header, rows)},
                                     {"command", html("{}", command)}}));
}

}  // namespace milgrad
