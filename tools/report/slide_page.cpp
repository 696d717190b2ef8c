#include "milgrad/tools/report/slide_page.h"

#include <algorithm>
#include <numeric>

#include "milgrad/tools/report/html.h"
#include "milgrad/tools/report/slide_words.h"

namespace milgrad {
namespace {

constexpr size_t kTopTiles = 8;
constexpr int kTileQuality = 90, kOverviewQuality = 80;  // Of JPEG.

template <class Value>
Html packed(const std::vector<Value>& values) {
  return base64(std::as_bytes(std::span(values)));
}

// viewer.js only looks colours up, so that the page and the figures can't differ.
Html layer_choice(const HeatLayer& layer, bool chosen) {
  static_assert(sizeof(Tint) == 4, "viewer.js takes a tint for a pixel of a canvas");
  std::vector<uint8_t> shades;
  shades.reserve(layer.values.size());
  for (const float value : layer.values) shades.push_back(layer.scale.shade(value));
  const HeatScale& scale = layer.scale;
  return html(R"(<label><input type="radio" name="layer" data-shades="{}" data-palette="{}" data-values="{}" )"
              R"(data-quantity="{}" data-unit="{}" data-digits="{}" data-signed="{}" {}>{}</label>)",
              packed(shades), packed(layer.palette), packed(layer.values), layer.quantity, scale.unit, scale.digits,
              scale.is_signed, chosen ? "checked" : "", layer.title);
}

Html layer_legend(const HeatLayer& layer) {
  Html ticks;
  for (const std::string& tick : layer.scale.ticks()) ticks += html("<small>{}</small>", tick);
  return html(R"(<div class="legend" hidden><div><span class="ends"><b>{}</b><b>{}</b></span><i></i>)"
              R"(<span class="ticks">{}</span></div><p class="note">{}</p></div>)",
              layer.low_end, layer.high_end, ticks, layer.meaning);
}

Html outline_data(const char* kind, const Outline& outline) {
  return html(R"(<data class="{}" value="{}"></data>)", kind, packed(outline));
}

// The tiles that speak most for the shown class (`sign` 1) or against it (-1), without those that overlap a better one.
std::vector<int> strongest_tiles(const SlidePage& page, float sign) {
  const HeatLayer& leanings = *page.maps.leanings();
  const std::vector<float>& values = leanings.values;
  const float neutral = leanings.kind == LayerKind::kProbability ? 0.5F : 0;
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
  const HeatLayer& leanings = *page.maps.leanings();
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
    const float value = leanings.values[tile];
    const std::string strength =
        leanings.kind == LayerKind::kEvidence ? leanings.scale.text(value) : fmt::format("p = {:.2f}", value);
    gallery += html(R"(<button class="tile" title="{}" {}>{}<b>{}</b><small>{}</small></button>)",
                    scores.tile_files.empty() ? name : scores.tile_files[tile], place, picture, strength, name);
  }
  return gallery.markup.empty() ? html(R"(<p class="note">No tile.</p>)") : gallery;
}

Html tile_galleries(const SlidePage& page) {
  const std::optional<HeatLayer>& leanings = page.maps.leanings();
  if (!leanings) return {};
  const bool is_number = page.scores.predictions.size() == 1;
  const std::string upward = is_number ? leanings->high_end : "Strongest for " + page.maps.class_name();
  const std::string downward = is_number ? leanings->low_end : "Strongest against";
  // Beside a map, its legend explains the tiles' numbers.
  const std::string meaning = page.maps.layers().empty() ? leanings->meaning : "";
  return html(R"(<aside><section><h2>{}</h2><div class="tiles for">{}</div></section>)"
              R"(<section><h2>{}</h2><div class="tiles against">{}</div></section><p class="note">{}</p></aside>)",
              upward, tile_gallery(page, 1), downward, tile_gallery(page, -1), meaning);
}

Html trust_notes(const SlidePage& page) {
  Html notes;
  const Scores& scores = page.scores;
  if (scores.unfamiliar()) notes += html(R"(<p class="alarm" role="alert">{}</p>)", std::string(kUnfamiliarWarning));
  notes += html(R"(<p class="trust">{}</p>)", trust_sentences(scores, page.maps.class_name()));
  return notes;
}

Html viewer(const SlidePage& page) {
  const SlideMaps& maps = page.maps;
  if (maps.cells().empty()) return html(R"(<p class="note">The tiles' places are unknown, so there is no map.</p>)");
  if (maps.layers().empty())
    return html(R"(<p class="note">This model says nothing of single tiles, so there is no map.</p>)");
  Html layers, legends, outlines;
  for (const HeatLayer& layer : maps.layers()) {
    layers += layer_choice(layer, &layer == &maps.main_layer());
    legends += layer_legend(layer);
  }
  for (const PageOutline& drawn : page.annotation)
    outlines += outline_data(drawn.cut_out ? "cut-out" : "inside", drawn.vertices);
  for (const DrawnShape& region : maps.regions()) {
    for (const Outline& ring : region.outlines) outlines += outline_data("region", ring);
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
                 {"legends", legends},
                 {"outlines", outlines},
                 {"predicted", Html(maps.regions().empty() ? "hidden" : "")},
                 {"annotated", Html(page.annotation.empty() ? "hidden" : "")},
                 {"picture", picture}});
}

}  // namespace

void write_slide_page(const Destination& destination, const SlidePage& page) {
  const SlideScores& scores = page.scores;
  std::string summary = verdict_details(scores, page.verdict);
  summary += fmt::format(" · {} tiles", scores.tiles);
  if (!scores.unchecked.empty()) summary += " · " + scores.unchecked;
  const Slots slots = {{"name", html("{}", page.slide_id)},
                       {"prediction", html("{}", page.verdict.name)},
                       {"doubted", Html(scores.unfamiliar() ? "doubted" : "")},
                       {"summary", html("{}", summary)},
                       {"trust", trust_notes(page)},
                       {"viewer", viewer(page)},
                       {"galleries", tile_galleries(page)}};
  write_page(destination, page.slide_id, filled("slide.html", slots), "viewer.js");
}

}  // namespace milgrad
