#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "milgrad/tools/slide/region.h"

// What a plot shows. tools/report/ draws it.
namespace milgrad {

struct VerticalRange {
  double x, low, high;
};

struct Series {
  static constexpr int kBlack = -1;

  std::string name;     // For the legend; if empty, it is left out there.
  int colour = kBlack;  // Or an index into a palette for colour-blind readers.
  bool bold = false;
  std::vector<Vertex> line;
  std::vector<Vertex> dots;
  bool dashed = false;
  std::vector<Vertex> cloud;             // Many small, faint dots.
  std::vector<Vertex> ticks;             // Short strokes across the line, such as at censored patients.
  std::vector<VerticalRange> bars;       // Each is a stroke,
  std::vector<VerticalRange> band;       // and these together are a shaded area.
  std::function<int(double x)> at_risk;  // Optional: a row of counts under the axis.
};

struct Plot {
  std::string title, x_label, y_label;
  bool diagonal = false;  // Where y = x. Both axes then have one scale.
  std::vector<Series> series;
  std::vector<Vertex> shows = {{0, 0}};  // The axes reach these points too.
  std::string remark;                    // A line under the legend.
};

inline const std::vector<Vertex> kUnitSquare = {{0, 0}, {1, 1}};

struct Confusion {
  std::string title;
  std::vector<std::string> classes;
  std::vector<std::vector<int>> counts;  // [true class][predicted class]
};

using Chart = std::variant<Plot, Confusion>;

struct NamedChart {
  std::string name;  // For its file.
  Chart chart;
};

}  // namespace milgrad
