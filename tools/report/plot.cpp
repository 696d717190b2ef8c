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

// The least step of 1, 2, 5 or 10 times a power of ten that covers `span` in six ticks.
double tick_step(double span) {
  constexpr int kMostTicks = 6;
  const double power = std::pow(10, std::floor(std::log10(span / kMostTicks)));
  for (const int factor : {1, 2, 5}) {
    if (span <= kMostTicks * factor * power) return power * factor;
  }
  return power * 10;
}

// All that the axes must reach.
std::vector<Vertex> extent_of(const Plot& plot) {
  std::vector<Vertex> points = plot.shows;
  for (const Series& series : plot.series) {
    points.insert(points.end(), series.line.begin(), series.line.end());
    points.insert(points.end(), series.cloud.begin(), series.cloud.end());
  }
  std::erase_if(points, [](Vertex point) { return !is_finite(point); });
  if (points.empty()) points.push_back({0, 0});
  return points;
}

// From one round number to another.
class Axis {
 public:
  Axis(const Plot& plot, double Vertex::*coordinate) {
    constexpr double kRounding = 1e-9;
    constexpr double kNearlyZero = 1e-30;
    double least = INFINITY;
    double most = -INFINITY;
    for (const Vertex& point : extent_of(plot)) {
      least = std::min(least, plot.diagonal ? std::min(point.x, point.y) : point.*coordinate);
      most = std::max(most, plot.diagonal ? std::max(point.x, point.y) : point.*coordinate);
    }
    if (most - least <= kNearlyZero + kRounding * std::abs(most)) most += std::max(1.0, std::abs(most));
    step_ = tick_step(most - least);
    first_ = std::floor(least / step_ + kRounding);
    steps_ = static_cast<int>(std::ceil(most / step_ - kRounding) - first_);
  }

  int last_tick() const { return steps_; }
  double value(int tick) const { return (first_ + tick) * step_; }
  double pixels(double value) const { return kPlotSide * (value / step_ - first_) / steps_; }

 private:
  double step_, first_;
  int steps_;
};

std::string stroke_of(const Series& series) {
  return fmt::format(R"(fill="none" stroke="{}" stroke-width="{}" stroke-linejoin="round"{})",
                     series_colour(series.colour), series.bold ? 2.4 : 1.2,
                     series.dashed ? R"( stroke-dasharray="5 3")" : "");
}

// Draws in a plot's own units.
class Canvas {
 public:
  explicit Canvas(const Plot& plot) : x_(plot, &Vertex::x), y_(plot, &Vertex::y) {}

  Html grid() const {
    const auto rule = [](int tick) { return tick == 0 ? R"(stroke="#5b6472")" : R"(stroke="#e6e8ec")"; };
    Html svg;
    for (int tick = y_.last_tick(); tick >= 0; --tick) {
      const Vertex at = place({x_.value(0), y_.value(tick)});
      svg += svg_line(at, {at.x + kPlotSide, at.y}, rule(tick));
      svg += svg_text({at.x - 6, at.y + 4}, fmt::format("{:g}", y_.value(tick)), "end");
    }
    for (int tick = x_.last_tick(); tick >= 0; --tick) {
      const Vertex at = place({x_.value(tick), y_.value(0)});
      svg += svg_line(at, {at.x, kPlotTop}, rule(tick));
      svg += svg_text({at.x, at.y + 17}, fmt::format("{:g}", x_.value(tick)));
    }
    return svg;
  }

  // What lies under the lines.
  Html shading(const Series& series) const {
    const char* colour = series_colour(series.colour);
    Html svg;
    std::vector<Vertex> outline;
    outline.reserve(2 * series.band.size());
    for (const VerticalRange& range : series.band) outline.push_back({range.x, range.high});
    for (size_t i = series.band.size(); i > 0; --i) outline.push_back({series.band[i - 1].x, series.band[i - 1].low});
    if (!outline.empty()) svg += html(R"(<polygon points="{}" fill="{}" opacity="0.15"/>)", points(outline), colour);
    for (const VerticalRange& bar : series.bars) {
      svg += svg_line(place({bar.x, bar.low}), place({bar.x, bar.high}),
                      fmt::format(R"(stroke="{}" stroke-width="2" opacity="0.4")", colour));
    }
    if (!series.cloud.empty())
      svg += html(R"(<g fill="{}" fill-opacity="0.45">{}</g>)", colour, circles(series.cloud, /*radius=*/2.2));
    return svg;
  }

  Html line(const Series& series) const {
    constexpr double kTickReach = 4;
    const char* colour = series_colour(series.colour);
    Html svg = html(R"(<polyline points="{}" {}/>)", points(series.line), Html(stroke_of(series)));
    for (const Vertex& at : placed(series.ticks))
      svg += svg_line({at.x, at.y - kTickReach}, {at.x, at.y + kTickReach},
                      fmt::format(R"(stroke="{}" stroke-width="0.7")", colour));
    if (!series.dots.empty())
      svg += html(R"(<g fill="{}" stroke="#fff">{}</g>)", colour, circles(series.dots, /*radius=*/4));
    return svg;
  }

  // A count under each tick.
  Html numbers_at_risk(const Series& series, double top) const {
    Html svg = svg_line({kPlotLeft - 46, top + 3}, {kPlotLeft - 24, top + 3}, stroke_of(series));
    for (int tick = 0; tick <= x_.last_tick(); ++tick) {
      const double x = x_.value(tick);
      svg += svg_text({kPlotLeft + x_.pixels(x), top + 7}, std::to_string(series.at_risk(x)));
    }
    return svg;
  }

 private:
  Vertex place(Vertex point) const {
    return {kPlotLeft + x_.pixels(point.x), kPlotTop + kPlotSide - y_.pixels(point.y)};
  }

  std::vector<Vertex> placed(const std::vector<Vertex>& vertices) const {
    constexpr double kLeastMove = 0.2;  // In pixels. It bounds the file's size.
    std::vector<Vertex> kept;
    for (const Vertex& point : vertices) {
      const Vertex at = place(point);
      const bool moves = kept.empty() || std::hypot(at.x - kept.back().x, at.y - kept.back().y) >= kLeastMove;
      if (is_finite(point) && moves) kept.push_back(at);
    }
    return kept;
  }

  Html points(const std::vector<Vertex>& vertices) const {
    Html text;
    for (const Vertex& at : placed(vertices)) text += html("{:.1f},{:.1f} ", at.x, at.y);
    return text;
  }

  Html circles(const std::vector<Vertex>& centres, double radius) const {
    Html svg;
    for (const Vertex& at : placed(centres))
      svg += html(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}"/>)", at.x, at.y, radius);
    return svg;
  }

  Axis x_, y_;
};

// A long name loses its start, since a run's path and its figure differ at the end.
std::string fitted_name(const std::string& name) {
  constexpr size_t kMostBytes = 44;
  constexpr int kContinuationMask = 0xC0, kContinuation = 0x80;  // Of UTF-8.
  if (name.size() <= kMostBytes) return name;
  size_t start = name.size() - kMostBytes;
  while ((name[start] & kContinuationMask) == kContinuation) ++start;
  return "…" + name.substr(start);
}

Html legend_row(const Series& series, double top) {
  Html svg = series.cloud.empty() ? svg_line({kPlotLeft, top + 3}, {kPlotLeft + 22, top + 3}, stroke_of(series))
                                  : html(R"(<circle cx="{}" cy="{}" r="4" fill="{}"/>)", kPlotLeft + 11, top + 3,
                                         series_colour(series.colour));
  svg += svg_text({kPlotLeft + 29, top + 7}, fitted_name(series.name), "start");
  return svg;
}

}  // namespace

Html draw_chart(const Plot& plot) {
  const Canvas canvas(plot);
  Html svg = canvas.grid();
  if (plot.diagonal) {
    svg += svg_line({kPlotLeft, kPlotTop + kPlotSide}, {kPlotLeft + kPlotSide, kPlotTop},
                    R"(stroke="#9aa1ac" stroke-dasharray="4 4")");
  }
  for (const Series& series : plot.series) svg += canvas.shading(series);
  for (const bool bold : {false, true}) {
    for (const Series& series : plot.series) {
      if (series.bold == bold) svg += canvas.line(series);
    }
  }

  double height = kPlotHeight;
  const auto add_row = [&](const Html& row) {
    svg += row;
    height += kLegendRow;
  };
  if (!plot.series.empty() && plot.series[0].at_risk) {
    add_row(svg_text({kPlotLeft - 46, height + 7}, "Number at risk", "start", R"(font-weight="bold")"));
    for (const Series& series : plot.series) add_row(canvas.numbers_at_risk(series, height));
    height += kLegendRow / 2;
  }
  for (const Series& series : plot.series) {
    if (!series.name.empty()) add_row(legend_row(series, height));
  }
  if (!plot.remark.empty()) add_row(svg_text({kPlotLeft, height + 7}, plot.remark, "start"));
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

std::string plot_file(const std::string& name) { return "plots/" + name + ".svg"; }

Html saved_chart(const OutputFolder& folder, const std::string& file, const Chart& chart) {
  const Html svg = std::visit([](const auto& data) { return draw_chart(data); }, chart);
  write_whole(folder.file(file), svg.markup);
  return html("<figure>{}<figcaption>{}</figcaption></figure>", svg, file);
}

}  // namespace milgrad
