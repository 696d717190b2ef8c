#pragma once

#include <string>
#include <variant>
#include <vector>

#include "milgrad/tools/slide/region.h"

// What a plot shows. tools/report/ draws it.
namespace milgrad {

struct Series {
  static constexpr int kBlack = -1;

  std::string name;     // For the legend; if empty, it is left out there.
  int colour = kBlack;  // Or an index into a palette for colour-blind readers.
  bool bold = false;
  std::vector<Vertex> line;
  std::vector<Vertex> dots;
};

struct Plot {
  std::string title, x_label, y_label;
  bool diagonal = false;
  std::vector<Series> series;
};

struct Confusion {
  std::string title;
  std::vector<std::string> classes;
  std::vector<std::vector<int>> counts;  // [true class][predicted class]
};

using Chart = std::variant<Plot, Confusion>;

}  // namespace milgrad
