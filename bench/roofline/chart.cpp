#include "chart.h"

#include <numbers>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr double kLeft = 70, kRight = 900, kTop = 80, kBottom = 760, kBars = 1075, kWidth = 1260, kHeight = 820;
constexpr double kLetter = 7.3;  // Of the 12 px monospace of the labels.
constexpr const char *kComputeColour = "#c2571a", *kMemoryColour = "#1f66b0";

struct Box {
  double left, top, right, bottom;

  bool meets(const Box& b) const { return left < b.right && b.left < right && top < b.bottom && b.top < bottom; }
};

struct LogAxis {
  double low, high, from, to;  // Values, and their pixels.

  double operator()(double value) const { return std::lerp(from, to, std::log(value / low) / std::log(high / low)); }
};

class Chart {
 public:
  void text(double x, double y, const std::string& words, const std::string& attributes = "") {
    svg_ += fmt::format("<text x='{:.1f}' y='{:.1f}' {}><![CDATA[{}]]></text>\n", x, y, attributes, words);
  }
  void line(double x1, double y1, double x2, double y2, const char* colour, double width = 1) {
    svg_ += fmt::format("<path d='M{:.1f} {:.1f}L{:.1f} {:.1f}' stroke='{}' stroke-width='{}'/>\n", x1, y1, x2, y2,
                        colour, width);
  }
  // A line that labels keep off.
  void solid_line(double x1, double y1, double x2, double y2, const char* colour, double width) {
    line(x1, y1, x2, y2, colour, width);
    for (const Box& box : boxes_along(x1, y1, x2, y2)) taken_.push_back(box);
  }
  void dot(double x, double y, const char* colour) {
    svg_ += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='4' fill='{}' stroke='white'/>\n", x, y, colour);
    taken_.push_back({x - 5, y - 5, x + 5, y + 5});
  }

  // Takes the nearest free place around (x, y), to which a line can be drawn without crossing another label.
  void label(double x, double y, const std::string& words, const char* colour) {
    const double half = kLetter * words.size() / 2;
    constexpr int kRings = 80, kPlacesARing = 24;
    constexpr double kFirstRadius = 8, kRingGap = 6;
    for (int step = 0; step < kRings * kPlacesARing; ++step) {
      const int ring = step / kPlacesARing;
      const double radius = kFirstRadius + kRingGap * ring, angle = step * 2 * std::numbers::pi / kPlacesARing;
      const double dx = std::cos(angle), dy = std::sin(angle), end_x = x + radius * dx, end_y = y + radius * dy;
      const double middle = end_x + (std::abs(dx) < 0.1 ? 0 : std::copysign(half + 1, dx)), level = end_y + 6 * dy;
      const Box box{middle - half - 2, level - 7, middle + half + 2, level + 7};
      const auto crosses = [&](const Box& piece) { return any_meets(labels_, piece); };
      if (box.left < kLeft || box.right > kRight || box.top < kTop || box.bottom > kBottom || any_meets(taken_, box) ||
          any_meets(labels_, box) || std::ranges::any_of(boxes_along(x, y, end_x, end_y), crosses)) {
        continue;
      }
      if (ring > 0) solid_line(x + 4 * dx, y + 4 * dy, end_x, end_y, "#999", 0.7);
      labels_.push_back(box);
      return text(middle, level + 4, words, fmt::format("text-anchor='middle' fill='{}'", colour));
    }
    text(x + 7, y + 4, words, fmt::format("fill='{}'", colour));
  }

  std::string finished() const {
    return fmt::format(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {0} {1}' width='{0}' height='{1}' "
        "font-family='DejaVu Sans Mono, monospace' font-size='12'>\n<rect width='{0}' height='{1}' fill='white'/>\n"
        "{2}</svg>\n",
        kWidth, kHeight, svg_);
  }

 private:
  static bool any_meets(const std::vector<Box>& boxes, const Box& box) {
    return std::ranges::any_of(boxes, [&](const Box& other) { return other.meets(box); });
  }
  static std::vector<Box> boxes_along(double x1, double y1, double x2, double y2) {
    std::vector<Box> boxes(1 + std::hypot(x2 - x1, y2 - y1) / 4);
    for (size_t i = 0; i < boxes.size(); ++i) {
      const double x = std::lerp(x1, x2, 1.0 * i / boxes.size()), y = std::lerp(y1, y2, 1.0 * i / boxes.size());
      boxes[i] = {x - 1, y - 1, x + 1, y + 1};
    }
    return boxes;
  }

  std::string svg_;
  std::vector<Box> taken_, labels_;
};

const char* colour_of(const TimedKernel& kernel, const Ceilings& ceilings) {
  return ceilings.compute_binds(kernel.cost.flops, kernel.cost.bytes) ? kComputeColour : kMemoryColour;
}

void draw_roofline(Chart& chart, const Ceilings& ceilings, std::vector<TimedKernel> kernels) {
  std::erase_if(kernels, [](const TimedKernel& kernel) { return kernel.cost.flops == 0; });
  const auto intensity = [](const TimedKernel& kernel) { return kernel.cost.flops / kernel.cost.bytes; };
  const auto speed = [](const TimedKernel& kernel) { return kernel.cost.flops / kernel.seconds / 1e9; };
  const double peak = ceilings.flops / 1e9, ridge = ceilings.flops / ceilings.bytes;
  LogAxis x{ridge, ridge, kLeft, kRight}, y{peak, peak, kBottom, kTop};
  for (const TimedKernel& kernel : kernels) {
    x.low = std::min(x.low, intensity(kernel) / 6);
    x.high = std::max(x.high, intensity(kernel) * 4);
    y.low = std::min(y.low, speed(kernel) / 2);
    y.high = std::max(y.high, std::max(peak, speed(kernel)) * 2);
  }
  for (int power = -4; power <= 7; ++power) {
    const double value = std::pow(10, power);
    if (value >= x.low && value <= x.high) {
      chart.line(x(value), kTop, x(value), kBottom, "#e8e8e8");
      chart.text(x(value), kBottom + 18, fmt::format("{}", value), "text-anchor='middle'");
    }
    if (value >= y.low && value <= y.high) {
      chart.line(kLeft, y(value), kRight, y(value), "#e8e8e8");
      chart.text(kLeft - 6, y(value) + 4, fmt::format("{}", value), "text-anchor='end'");
    }
  }
  chart.line(kLeft, kTop, kLeft, kBottom, "#444");
  chart.line(kLeft, kBottom, kRight, kBottom, "#444");
  chart.text((kLeft + kRight) / 2, kBottom + 40, "FLOPs a byte, by the direct method", "text-anchor='middle'");
  chart.text(kLeft - 50, kTop - 8, "GFLOP/s");

  const double start = std::max(x.low, ridge * y.low / peak);
  chart.solid_line(x(start), y(peak * start / ridge), x(ridge), y(peak), kMemoryColour, 2);
  chart.solid_line(x(ridge), y(peak), kRight, y(peak), kComputeColour, 2);
  for (const TimedKernel& k : kernels) chart.dot(x(intensity(k)), y(speed(k)), colour_of(k, ceilings));
  // The most crowded dots choose first.
  constexpr double kNearby = 30;  // Pixels.
  const auto crowding = [&, all = kernels](const TimedKernel& k) {
    return std::ranges::count_if(all, [&](const TimedKernel& other) {
      return std::hypot(x(intensity(k)) - x(intensity(other)), y(speed(k)) - y(speed(other))) < kNearby;
    });
  };
  std::ranges::stable_sort(kernels, std::greater(), crowding);
  for (const TimedKernel& k : kernels) chart.label(x(intensity(k)), y(speed(k)), k.cost.name, colour_of(k, ceilings));
}

void draw_shares(Chart& chart, const Ceilings& ceilings, const std::vector<TimedKernel>& kernels) {
  constexpr double kWhole = 90;  // Pixels for 100 %. Bars stop at half as much again.
  chart.text(kBars, kTop - 8, "Share of the ceiling that binds", "text-anchor='middle'");
  chart.line(kBars + kWhole, kTop, kBars + kWhole, kBottom, "#bbb");
  for (size_t i = 0; i < kernels.size(); ++i) {
    const double y = std::lerp(kTop, kBottom, (i + 0.5) / kernels.size()), share = kernels[i].share_of(ceilings);
    chart.text(kBars - 6, y + 4, kernels[i].cost.name, "text-anchor='end'");
    chart.line(kBars, y, kBars + kWhole * std::min(share, 1.5), y, colour_of(kernels[i], ceilings), 10);
    chart.text(kWidth - 8, y + 4, fmt::format("{:.0f}%", 100 * share), "text-anchor='end'");
  }
}

}  // namespace

std::string roofline_svg(const std::string& device, const Ceilings& ceilings, const std::vector<TimedKernel>& kernels) {
  Chart chart;
  chart.text(20, 26, device, "font-size='16' font-weight='bold'");
  chart.text(20, 47, fmt::format("Large copy: {:.0f} GB/s", ceilings.bytes / 1e9),
             fmt::format("fill='{}'", kMemoryColour));
  chart.text(220, 47, fmt::format("Large product: {:.0f} GFLOP/s", ceilings.flops / 1e9),
             fmt::format("fill='{}'", kComputeColour));
  chart.text(480, 47, "Caches are cold. Winograd can pass the roof, and so can writes that end in the cache.",
             "fill='#555'");
  draw_roofline(chart, ceilings, kernels);
  draw_shares(chart, ceilings, kernels);
  return chart.finished();
}

}  // namespace milgrad
