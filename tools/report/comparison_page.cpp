#include "milgrad/tools/report/comparison_page.h"

#include <algorithm>

#include "milgrad/tools/metrics/metrics_file.h"
#include "milgrad/tools/report/plot.h"
#include "milgrad/tools/table/table.h"

namespace milgrad {
namespace {

std::string compared_plot_file(const ComparedSet& set, const NamedChart& chart) {
  return plot_file(set.set, "compared-" + chart.name);
}

std::string comparison_csv(const Comparison& comparison) {
  CsvWriter table({"set", "run", "figure", "value", "low", "high", "difference", "difference_low", "difference_high"});
  const auto add_estimate = [&](const Estimate& estimate) {
    table.number(estimate.value).number(estimate.low).number(estimate.high);
  };
  for (const ComparedSet& set : comparison.sets) {
    for (const ComparedRun& run : set.runs) {
      for (const std::string& key : set.keys) {
        table.text(set_name(set.set)).text(run.name).text(key);
        add_estimate(run.figures.at(key));
        add_estimate(run.differences.empty() ? Estimate{NAN, NAN, NAN} : run.differences.at(key));
        table.end_row();
      }
    }
  }
  return table.content();
}

Html compared_table(const ComparedSet& set, Estimates ComparedRun::*estimates) {
  std::vector<std::string> header = {"Run"};
  for (const std::string& key : set.keys) header.emplace_back(figure_title(key));
  Html rows;
  for (const ComparedRun& run : set.runs) {
    if ((run.*estimates).empty()) continue;
    Html cells = html("<td>{}</td>", run.name);
    for (const std::string& key : set.keys) cells += estimate_cell((run.*estimates).at(key));
    rows += html("<tr>{}</tr>\n", cells);
  }
  return plain_table(header, rows);
}

Html compared_section(const OutputFolder& folder, const ComparedSet& set) {
  Html plots;
  for (const NamedChart& chart : set.charts) plots += saved_chart(folder, compared_plot_file(set, chart), chart.chart);
  return filled("compared_set.html", {{"title", html("{}", set.set == ScoredSet::kTest ? "Test set" : "Validation")},
                                      {"size", html("{}", set.size)},
                                      {"figures", compared_table(set, &ComparedRun::figures)},
                                      {"first", html("{}", set.runs[0].name)},
                                      {"differences", compared_table(set, &ComparedRun::differences)},
                                      {"plots", plots}});
}

}  // namespace

std::string Comparison::text() const {
  const auto with_interval = [](const Estimate& estimate) {
    return fmt::format("{} ({} to {})", figure_text(estimate.value), figure_text(estimate.low),
                       figure_text(estimate.high));
  };
  std::string lines;
  for (const ComparedSet& set : sets) {
    size_t width = 0;
    for (const ComparedRun& run : set.runs) width = std::max(width, run.name.size());
    lines += fmt::format("{} ({}), with 95 % intervals; differences are from {}\n", set_name(set.set), set.size,
                         set.runs[0].name);
    for (const std::string& key : set.keys) {
      lines += fmt::format("  {}\n", key);
      for (const ComparedRun& run : set.runs) {
        lines += fmt::format("    {:<{}}  {}", run.name, width, with_interval(run.figures.at(key)));
        if (!run.differences.empty()) lines += "  difference " + with_interval(run.differences.at(key));
        lines += "\n";
      }
    }
  }
  return lines;
}

void write_comparison(const OutputFolder& folder, const Comparison& comparison, const std::string& command) {
  folder.reserve({"comparison.csv", "comparison.html"});
  for (const ComparedSet& set : comparison.sets) {
    for (const NamedChart& chart : set.charts) folder.reserve({compared_plot_file(set, chart)});
  }
  const size_t start = folder.moment();
  Html sections;
  for (const ComparedSet& set : comparison.sets) sections += compared_section(folder, set);
  write_whole(folder.file("comparison.csv"), comparison_csv(comparison));
  const Html remarks = comparison.notes.empty() ? Html() : html("<section>{}</section>", remark_list(comparison.notes));
  write_page(
      folder.file("comparison.html"), "Comparison",
      filled("comparison.html", {{"remarks", remarks}, {"sections", sections}, {"command", html("{}", command)}}));
  folder.remove_all("plots/", start);
}

}  // namespace milgrad
