#include "milgrad/tools/report/plot.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace milgrad {
namespace {

constexpr double kPlotLeft = 62, kPlotTop = 36, kPlotSide = 270, kPlotWidth = 350, kPlotHeight = 358, kLegendRow = 17;

// Okabe and Ito's colours.
const char* series_colour(int index) {
  constexpr std::array kColours = {"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8a8a8a"};
  return index < 0 ? "#1c2330" : kColours[index % kColours.size()];
}

Html svg_text(Vertex at, const std::string& text, const char* anchor = "middle", const std::string& attributes = "") {
  return html(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" {}>{}</text>)", at.x, at.y, anchor, Html(attributes),
              text);
}

Html svg_upright(Vertex at, const std::string& text, double size = 13) {
  return svg_text(at, text, "middle",
                  fmt::format(R"svg(font-size="{:.1f}" transform="rotate(-90 {:.1f} {:.1f})")svg", size, at.x, at.y));
}

Html svg_line(Vertex from, Vertex to, const std::string& attributes) {
  return html(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" {}/>)", from.x, from.y, to.x, to.y, Html(attributes));
}

Html svg_figure(const Plot& plot, double height, const Html& content) {
  const double middle = kPlotLeft + kPlotSide / 2;
  Html labels = svg_text({middle, 21}, plot.title, "middle", R"(font-size="14" font-weight="bold")");
  labels += svg_text({middle, kPlotTop + kPlotSide + 37}, plot.x_label, "middle", R"(font-size="13")");
  labels += svg_upright({19, kPlotTop + kPlotSide / 2}, plot.y_label);
  return html(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" role="img" )"
              R"(font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1c2330"><title>{2}</title>)"
              R"(<rect width="{0}" height="{1}" fill="#fff"/>{3}{4}</svg>)"
              "\n",
              kPlotWidth, height, plot.title, labels, content);
}

bool is_finite(Vertex point) { return std::isfinite(point.x) && std::isfinite(point.y); }

// The least step of 1, 2, 5 or 10 times a power of ten that reaches `most` in six ticks.
double tick_step(double most) {
  constexpr int kMostTicks = 6;
  const double power = std::pow(10, std::floor(std::log10(most / kMostTicks)));
  for (const int factor : {1, 2, 5}) {
    if (most <= kMostTicks * factor * power) return power * factor;
  }
  return power * 10;
}

struct Axis {
  Axis(const Plot& plot, double Vertex::*coordinate) {
    double most = plot.diagonal ? 1 : 0;
    for (const Series& series : plot.series) {
      for (const Vertex& point : series.line) {
        if (is_finite(point)) most = std::max(most, point.*coordinate);
      }
    }
    constexpr double kNearlyZero = 1e-30, kRounding = 1e-9;
    if (most < kNearlyZero) most = 1;
    step = tick_step(most);
    ticks = static_cast<int>(std::ceil(most / step - kRounding));
  }
  double pixels(double value) const { return kPlotSide * std::max(value, 0.0) / (step * ticks); }

  double step;
  int ticks;
};

std::string stroke_of(const Series& series) {
  return fmt::format(R"(fill="none" stroke="{}" stroke-width="{}" stroke-linejoin="round")",
                     series_colour(series.colour), series.bold ? 2.4 : 1.2);
}

}  // namespace

Html draw_chart(const Plot& plot) {
  const Axis x(plot, &Vertex::x), y(plot, &Vertex::y);
  const auto place = [&](Vertex v) { return Vertex{kPlotLeft + x.pixels(v.x), kPlotTop + kPlotSide - y.pixels(v.y)}; };
  const auto rule = [](int tick) { return tick == 0 ? R"(stroke="#5b6472")" : R"(stroke="#e6e8ec")"; };
  Html svg;
  for (int tick = y.ticks; tick >= 0; --tick) {
    const Vertex at = place({0, tick * y.step});
    svg += svg_line(at, {at.x + kPlotSide, at.y}, rule(tick));
    svg += svg_text({at.x - 6, at.y + 4}, fmt::format("{:g}", tick * y.step), "end");
  }
  for (int tick = x.ticks; tick >= 0; --tick) {
    const Vertex at = place({tick * x.step, 0});
    svg += svg_line(at, {at.x, kPlotTop}, rule(tick));
    svg += svg_text({at.x, at.y + 17}, fmt::format("{:g}", tick * x.step));
  }
  if (plot.diagonal) svg += svg_line(place({0, 0}), place({1, 1}), R"(stroke="#9aa1ac" stroke-dasharray="4 4")");

  Html bold;  // On top of the rest.
  double height = kPlotHeight;
  for (const Series& series : plot.series) {
    Html points;
    constexpr double kLeastMove = 0.2;  // In pixels. It bounds the file's size.
    Vertex last{-1, -1};
    for (const Vertex& point : series.line) {
      const Vertex at = place(point);
      if (!is_finite(point) || std::hypot(at.x - last.x, at.y - last.y) < kLeastMove) continue;
      points += html("{:.1f},{:.1f} ", at.x, at.y);
      last = at;
    }
    const Html line = html(R"(<polyline points="{}" {}/>)", points, Html(stroke_of(series)));
    if (series.bold) {
      bold += line;
    } else {
      svg += line;
    }
    for (const Vertex& point : series.dots) {
      if (!is_finite(point)) continue;
      const Vertex at = place(point);
      svg += html(R"(<circle cx="{:.1f}" cy="{:.1f}" r="4" fill="{}" stroke="#fff"/>)", at.x, at.y,
                  series_colour(series.colour));
    }
    if (series.name.empty()) continue;
    svg += svg_line({kPlotLeft, height + 3}, {kPlotLeft + 22, height + 3}, stroke_of(series));
    svg += svg_text({kPlotLeft + 29, height + 7}, series.name, "start");
    height += kLegendRow;
  }
  svg += bold;
  return svg_figure(plot, height, svg);
}

Html draw_chart(const Confusion& confusion) {
  constexpr double kLeastSideForZeros = 20;  // Smaller cells are left blank.
  constexpr double kDarkShare = 0.6;         // Darker cells get white digits.
  const std::vector<std::string>& classes = confusion.classes;
  const std::vector<std::vector<int>>& counts = confusion.counts;
  const std::string& title = confusion.title;
  const double side = kPlotSide / static_cast<double>(classes.size());
  Html svg = html(R"(<rect x="{0}" y="{1}" width="{2}" height="{2}" fill="none" stroke="#9aa1ac"/>)", kPlotLeft,
                  kPlotTop, kPlotSide);
  for (size_t row = 0; row < classes.size(); ++row) {
    const double along = (row + 0.5) * side, total = std::reduce(counts[row].begin(), counts[row].end());
    const double size = std::min(13.0, 1.7 * side / (classes[row].size() + 1));  // So that a long name fits its cell.
    svg += svg_text({kPlotLeft + along, kPlotTop + kPlotSide + 17}, classes[row], "middle",
                    fmt::format(R"(font-size="{:.1f}")", size));
    svg += svg_upright({kPlotLeft - 9, kPlotTop + along}, classes[row], size);
    for (size_t column = 0; column < classes.size(); ++column) {
      const int count = counts[row][column];
      if (count == 0 && side < kLeastSideForZeros) continue;
      const Vertex corner{kPlotLeft + column * side, kPlotTop + row * side};
      const double share = count == 0 ? 0 : count / total, digits = std::min(24.0, side / 3);
      svg +=
          html(R"(<rect x="{0:.2f}" y="{1:.2f}" width="{2:.2f}" height="{2:.2f}" fill="#0b5d96" opacity="{3:.2f}"/>)",
               corner.x, corner.y, side, share);
      svg += svg_text({corner.x + side / 2, corner.y + side / 2 + digits / 3}, std::to_string(count), "middle",
                      fmt::format(R"(font-size="{:.1f}" fill="{}")", digits, share > kDarkShare ? "#fff" : "#1c2330"));
    }
  }
  return svg_figure({title, "Prediction", "Label"}, kPlotHeight, svg);
}

}  // namespace milgrad
