#include "milgrad/tools/report/slide_maps.h"

#include <algorithm>
#include <numeric>

#include "milgrad/tools/metrics/localisation.h"
#include "milgrad/tools/report/tile_outlines.h"

namespace milgrad {
namespace {

// How many steps of the tiles' grid one tile spans.
int overlap_of(const TileLayout& layout) {
  constexpr size_t kSample = 1024;  // Files keep neighbouring tiles together.
  std::vector<TileCorner> corners(std::min(layout.corners.size(), kSample));
  for (size_t i = 0; i < corners.size(); ++i) corners[i] = {layout.corners[i].x, layout.corners[i].y};
  const int64_t step = grid_step(std::move(corners));
  constexpr double kMostOverlap = 4;
  return step == 0 ? 1 : static_cast<int>(std::clamp(std::round(layout.extent / step), 1.0, kMostOverlap));
}

// Splits each tile into `overlap` x `overlap` cells of one grid, and turns values a tile into means a cell.
std::vector<Point> average_over_cells(const TileLayout& layout, int overlap, std::span<std::vector<float>*> layers) {
  const double side = layout.extent / overlap;
  std::vector<std::array<int64_t, 3>> parts;  // Row, column and tile.
  parts.reserve(layout.corners.size() * overlap * overlap);
  for (int64_t tile = 0; tile < std::ssize(layout.corners); ++tile) {
    const Point& corner = layout.corners[tile];
    for (int i = 0; i < overlap * overlap; ++i)
      parts.push_back({std::llround(corner.y / side) + i / overlap, std::llround(corner.x / side) + i % overlap, tile});
  }
  std::ranges::sort(parts);
  std::vector<Point> cells;
  std::vector<std::vector<float>> means(layers.size());
  for (auto first = parts.begin(), last = first; first != parts.end(); first = last) {
    const int64_t row = (*first)[0], column = (*first)[1];
    last = std::find_if(first, parts.end(), [&](const auto& part) { return part[0] != row || part[1] != column; });
    cells.push_back({std::llround(column * side), std::llround(row * side)});
    for (size_t i = 0; i < layers.size(); ++i) {
      const auto add = [&](float sum, const auto& part) { return sum + (*layers[i])[part[2]]; };
      if (!layers[i]->empty()) means[i].push_back(std::accumulate(first, last, 0.0F, add) / (last - first));
    }
  }
  for (size_t i = 0; i < layers.size(); ++i) *layers[i] = std::move(means[i]);
  return cells;
}

// Those that the scores give, with a value a tile. `evidence` and `probabilities` are the shown output's.
std::vector<HeatLayer> tile_layers(const Scores& scores, const ModelInfo& model, const std::vector<float>& evidence,
                                   const std::vector<float>& probabilities) {
  const std::string& name = model.classes[scores.shown_output()];
  const bool is_number = scores.predictions.size() == 1;
  std::vector<HeatLayer> layers;
  if (!scores.attention.empty()) layers.push_back(attention_layer(scores.shown(scores.attention)));
  if (!evidence.empty())
    layers.push_back(is_number ? number_evidence_layer(evidence, name, model.spread)
                               : class_evidence_layer(evidence, name));
  if (!probabilities.empty() && !is_number) layers.push_back(probability_layer(probabilities, name));
  // Alone, a map that shows nothing unusual is not worth a picture.
  if (!scores.tile_unfamiliarity.empty() && (!layers.empty() || scores.unfamiliar()))
    layers.push_back(unfamiliarity_layer(scores.tile_unfamiliarity));
  return layers;
}

// The layer of the first of `kinds` that there is, or null.
const HeatLayer* first_layer_of(const std::vector<HeatLayer>& layers, std::initializer_list<LayerKind> kinds) {
  for (const LayerKind kind : kinds) {
    const auto layer = std::ranges::find(layers, kind, &HeatLayer::kind);
    if (layer != layers.end()) return &*layer;
  }
  return nullptr;
}

std::vector<Point> called_among(const std::vector<Point>& cells, const std::vector<float>& strengths) {
  std::vector<Point> called;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (strengths[i] >= kCalled) called.push_back(cells[i]);
  }
  return called;
}

Point reach_of(const std::vector<Point>& cells, double side) {
  const auto whole_side = static_cast<int64_t>(std::ceil(side));
  Point reach{whole_side, whole_side};
  for (const Point& cell : cells)
    reach = {std::max(reach.x, cell.x + whole_side), std::max(reach.y, cell.y + whole_side)};
  return reach;
}

}  // namespace

SlideMaps::SlideMaps(const SlideScores& scores, const ModelInfo& model, const Verdict& verdict)
    : class_name_(model.classes[scores.shown_output()]), slide_size_(scores.layout.slide_size) {
  // Tiles are called from these two, as Dice scores them, whatever unit the layers show.
  std::vector<float> evidence = scores.shown_evidence();
  std::vector<float> probabilities = scores.shown(scores.tile_probability);
  std::vector<HeatLayer> layers = tile_layers(scores, model, evidence, probabilities);
  const HeatLayer* leaning = first_layer_of(layers, {LayerKind::kEvidence, LayerKind::kProbability});
  if (leaning != nullptr) leanings_ = *leaning;

  const TileLayout& layout = scores.layout;
  if (layout.corners.empty()) return;
  layers_ = std::move(layers);
  std::vector<std::vector<float>*> per_tile = {&evidence, &probabilities};
  for (HeatLayer& layer : layers_) per_tile.push_back(&layer.values);
  const int overlap = overlap_of(layout);
  cell_side_ = layout.extent / overlap;
  cells_ = overlap == 1 ? layout.corners : average_over_cells(layout, overlap, per_tile);
  if (slide_size_.x <= 0 || slide_size_.y <= 0) slide_size_ = reach_of(cells_, cell_side_);

  calls_tiles_ = leanings_ && scores.predictions.size() > 1;
  if (calls_tiles_ && (scores.learnt_from_outlines || !verdict.is_negative))
    regions_ = outline_tiles(called_among(cells_, tile_strengths(probabilities, evidence)), cell_side_);
}

const HeatLayer& SlideMaps::main_layer() const {
  using enum LayerKind;
  return *first_layer_of(layers_, {kEvidence, kProbability, kAttention, kUnfamiliarity});
}

}  // namespace milgrad
