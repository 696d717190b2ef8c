#include "milgrad/tools/report/slide_figure.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/slide_words.h"

namespace milgrad {
namespace {

constexpr Rgb kFigureInk{28, 35, 48}, kFigureFaintInk{75, 84, 98}, kFigureAlarm{170, 65, 0};
constexpr int kFigureMargin = 20, kFigureLine = 24, kLegendWidth = 460;  // In pixels.
constexpr int kTextLead = 3;                                             // Centres the letters on their line.
constexpr int kPanelSide = 640, kPlainPanelSide = kLegendWidth, kPreviewSide = 240;

SlidePart part_with_tiles(const SlideMaps& maps) {
  return tissue_part(maps.cells(), maps.cell_side(), maps.slide_size());
}

double downsample_to_fit(const SlidePart& part, int side) { return 1.0 * std::max(part.size.x, part.size.y) / side; }

enum class Specks { kDrawn, kLeftOut };

// On a large slide, lines round holes of a pixel or two would fill a region with their colour.
std::vector<Outline> rings_to_draw(const SlideMaps& maps, double downsample, Specks specks) {
  constexpr double kLeastSide = 6;  // In pixels.
  const auto is_large = [&](const Outline& ring) {
    const auto [left, right] = std::ranges::minmax(ring, {}, &Vertex::x);
    const auto [top, bottom] = std::ranges::minmax(ring, {}, &Vertex::y);
    return std::max(right.x - left.x, bottom.y - top.y) >= kLeastSide * downsample;
  };
  std::vector<Outline> rings;
  for (const DrawnShape& region : maps.regions()) {
    for (size_t i = 0; i < region.outlines.size(); ++i) {
      const bool is_hole = i > 0;
      if (is_large(region.outlines[i]) || (!is_hole && specks == Specks::kDrawn)) rings.push_back(region.outlines[i]);
    }
  }
  return rings;
}

// Breaks `text` between words into lines of at most `width` pixels.
std::vector<std::string> wrapped_lines(const std::string& text, int width) {
  const int space = text_width(" ");
  std::vector<std::string> lines;
  int used = 0;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const int needed = text_width(word);
    if (lines.empty() || used + space + needed > width) {
      lines.push_back(word);
      used = needed;
    } else {
      lines.back() += " " + word;
      used += space + needed;
    }
  }
  return lines;
}

struct StripStyle {
  Rgb ink = kFigureInk, paper = kWhite;
  int padding = 0;
  bool bold = false;
};

constexpr StripStyle kTitleStyle{.bold = true}, kRemarkStyle{.ink = kFigureFaintInk};
constexpr StripStyle kAlarmStyle{.ink = kWhite, .paper = kFigureAlarm, .padding = 8, .bold = true};

// The figure is built from strips, so that each is as high as its words need.
Image text_strip(const std::string& text, int width, const StripStyle& style = {}) {
  const std::vector<std::string> lines = wrapped_lines(text, width - 2 * style.padding);
  Image strip(width, std::ssize(lines) * kFigureLine + 2 * style.padding, style.paper);
  for (int i = 0; i < std::ssize(lines); ++i) {
    const int top = style.padding + i * kFigureLine + kTextLead;
    strip.print({style.padding, top}, lines[i], style.ink);
    if (style.bold) strip.print({style.padding + 1, top}, lines[i], style.ink);  // The font has one weight.
  }
  return strip;
}

Image stacked_strips(const std::vector<Image>& strips, int gap) {
  int width = 0, height = -gap;
  for (const Image& strip : strips) {
    width = std::max(width, strip.width);
    height += gap + strip.height;
  }
  Image stack(width, height);
  int top = 0;
  for (const Image& strip : strips) {
    stack.paste({0, top}, strip);
    top += strip.height + gap;
  }
  return stack;
}

Image edged(const Image& picture, Rgb edge) {
  Image framed(picture.width + 2, picture.height + 2, edge);
  framed.paste({1, 1}, picture);
  return framed;
}

Image legend_strip(const HeatLayer& layer) {
  constexpr int kBarHeight = 14;
  constexpr Rgb kBarEdge{170, 170, 170};
  Image bar(kLegendWidth - 2, kBarHeight);
  for (int x = 0; x < bar.width; ++x) {
    Rgb colour = kWhite;
    apply_tint(colour.data(), layer.palette[x * kTopShade / (bar.width - 1)]);
    bar.fill({x, 0}, 1, kBarHeight, colour);
  }
  const int ticks_top = kFigureLine + kBarHeight + 2 * kTextLead;
  Image strip(kLegendWidth, ticks_top + kFigureLine - kTextLead);
  strip.paste({0, kFigureLine}, edged(bar, kBarEdge));
  // Two long names would run into each other, and the title has the name too.
  const bool ends_fit = text_width(layer.low_end + "  " + layer.high_end) <= kLegendWidth;
  const auto fitted = [&](const std::string& end) { return ends_fit ? end : end.substr(0, end.find(' ')); };
  strip.print({0, kTextLead}, fitted(layer.low_end), kFigureInk);
  strip.print({kLegendWidth - text_width(fitted(layer.high_end)), kTextLead}, fitted(layer.high_end), kFigureInk);
  const std::vector<std::string> ticks = layer.scale.ticks();
  for (int i = 0; i < std::ssize(ticks); ++i) {
    const int width = text_width(ticks[i]);
    const int centred = i * kLegendWidth / (std::ssize(ticks) - 1) - width / 2;
    strip.print({std::max(std::min(centred, kLegendWidth - width), 0), ticks_top}, ticks[i], kFigureInk);
  }
  return strip;
}

// The longest bar of 1, 2 or 5 times a power of ten microns that fits.
Image scale_bar_strip(double microns_a_pixel) {
  constexpr int kLongestBar = 320, kThickness = 6, kGap = 10;
  constexpr double kMicronsAMillimetre = 1000;
  const double room = kLongestBar * microns_a_pixel;
  const double power = std::pow(10, std::floor(std::log10(room)));
  double microns = power;
  if (room >= 2 * power) microns = 2 * power;
  if (room >= 5 * power) microns = 5 * power;
  const int length = std::lround(microns / microns_a_pixel);
  Image strip(kLegendWidth, kFigureLine);
  strip.fill({0, (kFigureLine - kThickness) / 2}, length, kThickness, kFigureInk);
  strip.print({length + kGap, kTextLead}, fmt::format("{:g} mm", microns / kMicronsAMillimetre), kFigureInk);
  return strip;
}

// A line for each kind of outline that the slide has, with a sample drawn as the panels draw it.
std::vector<Image> outline_key(const SlidePage& page) {
  constexpr int kWordsLeft = 46;
  const Outline sample = {{3, 4}, {35, 4}, {35, 20}, {3, 20}};
  std::vector<Image> strips;
  const auto add = [&](const std::string& words, const std::vector<PageOutline>& drawn,
                       const std::vector<Outline>& regions) {
    Image& strip = strips.emplace_back(kLegendWidth, kFigureLine);
    draw_outlines(strip, {}, drawn, regions);
    strip.print({kWordsLeft, kTextLead}, words, kFigureInk);
  };
  if (!page.annotation.empty()) add("Annotation", {{.vertices = sample}}, {});
  if (std::ranges::any_of(page.annotation, &PageOutline::cut_out))
    add("Cut out of the annotation", {{.vertices = sample, .cut_out = true}}, {});
  if (!page.maps.regions().empty()) add("Predicted region", {}, {sample});
  return strips;
}

std::vector<Image> figure_panels(const SlidePage& page, const Overview& background, int width) {
  constexpr int kGap = 4;
  const SlideMaps& maps = page.maps;
  const std::vector<Outline> regions = rings_to_draw(maps, background.downsample, Specks::kDrawn);

  Image tissue = background.image;
  draw_outlines(tissue, background, page.annotation, regions);
  std::vector<Image> strips = {text_strip("Slide", width, kTitleStyle), edged(tissue, kPanelEdge)};
  const double mpp = page.scores.layout.slide_mpp;
  if (mpp > 0) strips.push_back(scale_bar_strip(mpp * background.downsample));
  for (const Image& line : outline_key(page)) strips.push_back(line);
  std::vector<Image> panels = {stacked_strips(strips, kGap)};

  for (const HeatLayer& layer : maps.layers()) {
    if (layer.kind == LayerKind::kUnfamiliarity && !page.scores.unfamiliar()) continue;
    // The regions follow a map's own edges, and on a large slide their lines would hide it.
    Image map = paint_layer(background, maps.cells(), maps.cell_side(), layer);
    draw_outlines(map, background, page.annotation, {});
    const Image panel = stacked_strips({text_strip(layer.title, width, kTitleStyle), edged(map, kPanelEdge),
                                        legend_strip(layer), text_strip(layer.meaning, width, kRemarkStyle)},
                                       kGap);
    const bool is_main = &layer == &maps.main_layer();
    panels.insert(is_main ? panels.begin() + 1 : panels.end(), panel);
  }
  return panels;
}

Image figure_heading(const SlidePage& page, int width) {
  constexpr int kGap = 4;
  const SlideScores& scores = page.scores;
  std::vector<Image> strips = {text_strip(page.slide_id + ": " + page.verdict.name, width, kTitleStyle),
                               text_strip(verdict_details(scores, page.verdict), width)};
  if (scores.unfamiliar()) strips.push_back(text_strip(kUnfamiliarWarning, width, kAlarmStyle));
  strips.push_back(text_strip(trust_sentences(scores, page.maps.class_name()), width, kRemarkStyle));
  return stacked_strips(strips, kGap);
}

}  // namespace

Overview tissue_close_up(const Slide& slide, const Overview& overview, const SlideMaps& maps) {
  constexpr double kMostEnlargement = 1.25;
  const SlidePart part = part_with_tiles(maps);
  const double downsample = downsample_to_fit(part, kPanelSide);
  const bool is_sharp_enough = overview.downsample <= std::max(kMostEnlargement * downsample, 1.0);
  return is_sharp_enough ? cropped(overview, downsample, part) : read_overview(slide, downsample, part);
}

Overview plain_close_up(const SlideMaps& maps) {
  const SlidePart part = part_with_tiles(maps);
  return plain_background(maps.cells(), maps.cell_side(), downsample_to_fit(part, kPlainPanelSide), part);
}

Image slide_figure(const SlidePage& page, const Overview& background) {
  const int panel_width = std::max(background.image.width + 2, kLegendWidth);
  const std::vector<Image> panels = figure_panels(page, background, panel_width);
  const int count = std::ssize(panels);
  const int columns = count == 4 ? 2 : std::min(count, 3);
  const int width = columns * (panel_width + kFigureMargin) - kFigureMargin;

  std::vector<Image> rows = {figure_heading(page, width)};
  for (int first = 0; first < count; first += columns) {
    const std::span in_row = std::span(panels).subspan(first, std::min(columns, count - first));
    int height = 0;
    for (const Image& panel : in_row) height = std::max(height, panel.height);
    Image& row = rows.emplace_back(width, height);
    for (int i = 0; i < std::ssize(in_row); ++i) row.paste({i * (panel_width + kFigureMargin), 0}, in_row[i]);
  }
  const Image content = stacked_strips(rows, kFigureMargin);
  Image figure(content.width + 2 * kFigureMargin, content.height + 2 * kFigureMargin);
  figure.paste({kFigureMargin, kFigureMargin}, content);
  return figure;
}

Image slide_preview(const SlidePage& page, const Overview& background) {
  const SlideMaps& maps = page.maps;
  const Overview small = rescaled(background, kPreviewSide);
  Image preview = paint_layer(small, maps.cells(), maps.cell_side(), maps.main_layer());
  // A line round a speck would hide its colour on the map.
  draw_outlines(preview, small, page.annotation, rings_to_draw(maps, small.downsample, Specks::kLeftOut));
  return preview;
}

}  // namespace milgrad
