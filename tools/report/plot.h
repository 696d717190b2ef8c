#pragma once

#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/metrics/chart.h"
#include "milgrad/tools/metrics/results.h"
#include "milgrad/tools/report/html.h"

// Figures as SVG, to stand in a page or alone in a file.
namespace milgrad {

// The axes run between round numbers. Points that are not finite are left out.
Html draw_chart(const Plot& plot);
// A cell's shade is its share of its row.
Html draw_chart(const Confusion& confusion);

// The name of a plot's file in an output folder.
std::string plot_file(const std::string& name);
inline std::string plot_file(ScoredSet set, const std::string& chart) {
  return plot_file(set_name(set) + ("-" + chart));
}
// Writes the chart to that file, and returns it for the page.
Html saved_chart(const OutputFolder& folder, const std::string& file, const Chart& chart);

}  // namespace milgrad
