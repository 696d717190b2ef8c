#pragma once

#include "milgrad/tools/report/html.h"
#include "milgrad/tools/slide/region.h"

// Figures as SVG, to stand in a page or alone in a file.
namespace milgrad {

struct Series {
  std::string name;  // For the legend; if empty, it is left out there.
  int colour = -1;   // Of a palette for colour-blind readers; -1 is black.
  bool bold = false;
  std::vector<Vertex> line;
  std::vector<Vertex> dots;
};

struct Plot {
  std::string title, x_label, y_label;
  bool diagonal = false;
  std::vector<Series> series;
};

// The axes run from 0 to a round number. Points that are not finite are left out.
Html line_plot(const Plot& plot);

// `counts` is [true class][predicted class]. A cell's shade is its share of its row.
Html confusion_plot(const std::string& title, const std::vector<std::string>& classes,
                    const std::vector<std::vector<int>>& counts);

}  // namespace milgrad
