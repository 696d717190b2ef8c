#include "milgrad/tools/report/slide_page.h"

#include <algorithm>
#include <numeric>

#include "milgrad/tools/report/html.h"
#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {
namespace {

constexpr size_t kTopTiles = 8;
constexpr int kTileQuality = 90, kOverviewQuality = 80;  // Of JPEG.
constexpr int kTopShade = 250;                           // Even, so that a shade lies on the middle of a ramp.

template <class Value>
Html packed(const std::vector<Value>& values) {
  return base64(std::as_bytes(std::span(values)));
}

// viewer.js only looks colours up, so that the page and the figures can't differ.
Html layer_choice(const HeatLayer& layer, bool chosen) {
  const ColourRamp ramp = ramp_for(layer.scale);
  std::vector<Rgb> palette(kTopShade + 1);
  for (int shade = 0; shade <= kTopShade; ++shade) palette[shade] = ramp.at(1.0F * shade / kTopShade);
  std::vector<uint8_t> shades(layer.values.size());
  std::ranges::transform(ramp_positions(layer), shades.begin(), [](float at) { return std::lround(at * kTopShade); });
  struct Reading {
    float low, high;
    const char *unit, *meaning;
  };
  constexpr Reading kReadings[] = {
      {0, 100, "percentile", "Where the model looks, ranked within this slide. Normal slides have bright tiles too."},
      {-kEvidenceRange, kEvidenceRange, "evidence",
       "A tile's term of the logit, times the number of tiles. One scale serves every slide."},
      {0, 1, "probability", "What the model says of each tile on its own."}};
  const Reading& reading = kReadings[static_cast<int>(layer.scale)];
  return html(R"(<label><input type="radio" name="layer" data-shades="{}" data-palette="{}" data-low="{}" )"
              R"(data-high="{}" data-unit="{}" data-labels="{}|{}|{}" data-meaning="{}" {}>{}</label>)",
              packed(shades), packed(palette), reading.low, reading.high, reading.unit, ramp.labels[0], ramp.labels[1],
              ramp.labels[2], reading.meaning, chosen ? "checked" : "", layer.title);
}

// The tiles that speak most for the shown class (`sign` 1) or against it (-1), without those that overlap a better one.
std::vector<int> strongest_tiles(const SlidePage& page, float sign) {
  const std::vector<float>& values = page.maps.main_tile_values();
  const float neutral = page.maps.main_scale() == HeatScale::kProbability ? 0.5F : 0;
  std::vector<int> ranked(values.size()), top;
  std::iota(ranked.begin(), ranked.end(), 0);
  std::erase_if(ranked, [&](int tile) { return sign * (values[tile] - neutral) <= 0; });
  const auto weaker = [&](int a, int b) { return std::pair(sign * values[a], b) < std::pair(sign * values[b], a); };
  const TileLayout& layout = page.scores.layout;
  std::ranges::make_heap(ranked, weaker);
  while (!ranked.empty() && top.size() < kTopTiles) {
    std::ranges::pop_heap(ranked, weaker);
    const int strongest = ranked.back();
    ranked.pop_back();
    const auto overlaps = [&](int other) {
      const Point a = layout.corners[strongest], b = layout.corners[other];
      return std::max(std::abs(a.x - b.x), std::abs(a.y - b.y)) < layout.extent - 1;
    };
    if (layout.corners.empty() || std::ranges::none_of(top, overlaps)) top.push_back(strongest);
  }
  return top;
}

// Level 0's own pixels, unless a tile spans too many of them.
Tiling closest_tiling(const Slide& slide, double extent) {
  constexpr double kMostShown = 512, kMostRead = 8192;  // Pixels a side.
  constexpr double kSlack = 1.02;                       // A level's downsample is often a little over its round number.
  const int size = static_cast<int>(std::clamp(std::round(extent), 1.0, kMostShown));
  const int level = slide.level_for(kSlack * extent / size);
  const double source = std::round(extent / slide.levels()[level].downsample);
  return {size, level, static_cast<int>(std::clamp(source, 1.0, kMostRead)), extent};
}

Html tile_gallery(const SlidePage& page, float sign) {
  const SlideScores& scores = page.scores;
  const std::vector<Point>& corners = scores.layout.corners;
  std::optional<TileReader> reader;
  if (page.slide != nullptr) reader.emplace(*page.slide, closest_tiling(*page.slide, scores.layout.extent));
  Html gallery;
  for (const int tile : strongest_tiles(page, sign)) {
    const std::string name =
        corners.empty() ? fmt::format("tile {}", tile + 1) : fmt::format("{}, {}", corners[tile].x, corners[tile].y);
    Html picture;
    if (reader || scores.tile_image) {
      const Image image = reader ? reader->read(corners[tile]) : scores.tile_image(tile);
      picture = html(R"(<img src="{}" alt="">)", jpeg_url(image, kTileQuality));
    }
    const Html place =
        corners.empty() ? Html("disabled") : html(R"(data-x="{}" data-y="{}")", corners[tile].x, corners[tile].y);
    const float value = page.maps.main_tile_values()[tile];
    gallery += html(R"(<button class="tile" title="{}" {}>{}<b>{}</b><small>{}</small></button>)",
                    scores.tile_files.empty() ? name : scores.tile_files[tile], place, picture,
                    page.maps.main_scale() == HeatScale::kEvidence ? fmt::format("{:+.1f}", value)
                                                                   : fmt::format("p = {:.2f}", value),
                    name);
  }
  return gallery.markup.empty() ? html(R"(<p class="note">No tile.</p>)") : gallery;
}

Html viewer(const SlidePage& page) {
  const SlideMaps& maps = page.maps;
  if (maps.cells().empty()) return html(R"(<p class="note">The tiles' places are unknown, so there is no map.</p>)");
  if (maps.layers().empty())
    return html(R"(<p class="note">This model says nothing of single tiles, so there is no map.</p>)");
  Html layers, outlines;
  for (const HeatLayer& layer : maps.layers()) layers += layer_choice(layer, layer.scale == maps.main_scale());
  for (const PageOutline& outline : page.annotation) {
    outlines += html(R"(<data class="{}" value="{}"></data>)", outline.cut_out ? "cut-out" : "inside",
                     packed(outline.vertices));
  }
  const Html picture =
      page.overview == nullptr
          ? html(R"(<p class="note">The slide's file was not found. Name its folder with --slides.</p>)")
          : html(R"(<img id="overview" hidden alt="" data-downsample="{}" src="{}">)", page.overview->downsample,
                 jpeg_url(page.overview->image, kOverviewQuality));
  return filled("viewer.html",
                {{"geometry", html(R"(data-width="{}" data-height="{}" data-cell="{}" data-tile="{}" )"
                                   R"(data-mpp="{}" data-cells="{}")",
                                   maps.slide_size().x, maps.slide_size().y, maps.cell_side(),
                                   page.scores.layout.extent, page.scores.layout.slide_mpp, packed(maps.cells()))},
                 {"layers", layers},
                 {"outlines", outlines},
                 {"annotated", Html(page.annotation.empty() ? "hidden" : "")},
                 {"picture", picture}});
}

}  // namespace

void write_slide_page(const Destination& destination, const SlidePage& page) {
  const SlideScores& scores = page.scores;
  const ModelInfo& model = page.model;
  const Verdict verdict = target_tools(model.target).verdict(scores.predictions, model, model.threshold);
  std::string summary = verdict.details;
  if (scores.patient != nullptr && scores.patient->tiles > scores.tiles)
    summary += ", from all of the patient's slides";
  summary += fmt::format(" · {} tiles", scores.tiles);
  if (!scores.unchecked.empty()) summary += " · " + scores.unchecked;
  const Slots slots = {{"name", html("{}", page.slide_id)},
                       {"prediction", html("{}", verdict.name)},
                       {"summary", html("{}", summary)},
                       {"class", html("{}", page.maps.class_name())},
                       {"viewer", viewer(page)},
                       {"for", tile_gallery(page, 1)},
                       {"against", tile_gallery(page, -1)}};
  write_page(destination, page.slide_id, filled("slide.html", slots), "viewer.js");
}

}  // namespace milgrad
