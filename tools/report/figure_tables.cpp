#include "milgrad/tools/report/figure_tables.h"

#include <cmath>

namespace milgrad {
namespace {

// Those of which the file has the given field, such as "value".
std::vector<FigureName> figures_with(const MetricsFile& metrics, const std::string& set, const char* field) {
  std::vector<FigureName> found;
  for (const FigureName& figure : kFigureNames) {
    if (!std::isnan(metrics.number(fmt::format("{}/{}/{}", set, figure.key, field)))) found.push_back(figure);
  }
  return found;
}

}  // namespace

Html figure_cards(const MetricsFile& metrics, const std::string& set) {
  Html cards;
  for (const FigureName& figure : figures_with(metrics, set, "value")) {
    const auto part = [&](const char* field) {
      return metrics.number(fmt::format("{}/{}/{}", set, figure.key, field));
    };
    std::string spread;
    if (!std::isnan(part("deviation"))) spread = fmt::format("± {:.3f}, ", part("deviation"));
    if (!std::isnan(part("slides"))) spread += fmt::format("n = {}", part("slides"));
    if (!std::isnan(part("low"))) spread = figure_text(part("low")) + " to " + figure_text(part("high"));
    cards +=
        html("<li><span>{}</span><b>{}</b><small>{}</small></li>\n", figure.title, figure_text(part("value")), spread);
  }
  return html(R"(<ul class="figures">{}</ul>)", cards);
}

Html class_table(const MetricsFile& metrics, const std::string& set, const std::vector<std::string>& classes) {
  if (std::isnan(metrics.number(set + "/by_class/0/count"))) return {};
  const std::vector<std::string> keys = {"auc", "auprc", "f1", "sensitivity", "specificity", "precision"};
  std::vector<std::string> header = {"Class", "Count"};
  for (const std::string& key : keys) header.emplace_back(figure_title(key));
  Html rows;
  for (size_t c = 0; c < classes.size(); ++c) {
    const std::string of_class = fmt::format("{}/by_class/{}/", set, c);
    Html cells = html("<td>{}</td><td>{}</td>", classes[c], metrics.number(of_class + "count"));
    for (const std::string& key : keys) cells += estimate_cell(metrics.estimate(of_class + key));
    rows += html("<tr>{}</tr>\n", cells);
  }
  return html("<h3>Each class against the rest</h3>{}", plain_table(header, rows));
}

Html fold_table(const MetricsFile& metrics, const std::string& set, const std::vector<FoldResults>& folds) {
  const std::vector<FigureName> figures = figures_with(metrics, set, "fold_mean");
  if (figures.empty()) return {};
  const std::string level = set.substr(0, set.rfind('/'));
  const std::string name = set.substr(level.size());
  Html rows;
  for (size_t fold = 0; fold < folds.size(); ++fold) {
    Html cells = html("<td>{}</td>", folds[fold].name);
    for (const FigureName& figure : figures)
      cells += number_cell(metrics.number(fmt::format("{}/folds/{}{}/{}/value", level, fold, name, figure.key)));
    rows += html("<tr>{}</tr>\n", cells);
  }
  std::vector<std::string> header = {"Fold"};
  Html overall = html("<td>Mean <small>± deviation</small></td>");
  for (const FigureName& figure : figures) {
    header.emplace_back(figure.title);
    const auto text = [&](const char* field) {
      return figure_text(metrics.number(fmt::format("{}/{}/{}", set, figure.key, field)));
    };
    overall += html("<td>{} <small>± {}</small></td>", text("fold_mean"), text("fold_deviation"));
  }
  rows += html(R"(<tr class="overall">{}</tr>)", overall);
  return html("<h3>Each fold's network</h3>{}", plain_table(header, rows));
}

}  // namespace milgrad
