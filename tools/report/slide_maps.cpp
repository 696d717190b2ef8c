#include "milgrad/tools/report/slide_maps.h"

#include <algorithm>
#include <numeric>

#include "milgrad/tools/metrics/localisation.h"
#include "milgrad/tools/targets/target_tools.h"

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
std::vector<Point> average_over_cells(const TileLayout& layout, int overlap, std::span<std::vector<float>> layers) {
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
      const auto add = [&](float sum, const auto& part) { return sum + layers[i][part[2]]; };
      if (!layers[i].empty()) means[i].push_back(std::accumulate(first, last, 0.0F, add) / (last - first));
    }
  }
  std::ranges::move(means, layers.begin());
  return cells;
}

HeatScale main_scale_of(const Scores& scores) {
  if (!scores.evidence.empty()) return HeatScale::kEvidence;
  return scores.tile_probability.empty() ? HeatScale::kRank : HeatScale::kProbability;
}

}  // namespace

SlideMaps::SlideMaps(const SlideScores& scores, const ModelInfo& model)
    : class_name_(model.classes[scores.shown_output()]),
      slide_size_(scores.layout.slide_size),
      values_{scores.shown(scores.attention), scores.shown_evidence(), scores.shown(scores.tile_probability)},
      main_scale_(main_scale_of(scores)) {
  if (main_scale_ != HeatScale::kRank) main_tile_values_ = values_of(main_scale_);
  const Verdict verdict = target_tools(model.target).verdict(scores.predictions, model, model.threshold);
  has_regions_ = calls_tiles() && (scores.learnt_from_outlines || !verdict.is_negative);
  const TileLayout& layout = scores.layout;
  if (layout.corners.empty()) return;
  const int overlap = overlap_of(layout);
  cell_side_ = layout.extent / overlap;
  cells_ = overlap == 1 ? layout.corners : average_over_cells(layout, overlap, values_);
  layers_ = {{"Attention", HeatScale::kRank, values_of(HeatScale::kRank)},
             {"Evidence for " + class_name_, HeatScale::kEvidence, values_of(HeatScale::kEvidence)},
             {"Tile probability of " + class_name_, HeatScale::kProbability, values_of(HeatScale::kProbability)}};
  std::erase_if(layers_, [](const HeatLayer& layer) { return layer.values.empty(); });
  if (slide_size_.x > 0 && slide_size_.y > 0) return;
  const auto reach = static_cast<int64_t>(std::ceil(cell_side_));
  slide_size_ = {reach, reach};
  for (const Point& cell : cells_)
    slide_size_ = {std::max(slide_size_.x, cell.x + reach), std::max(slide_size_.y, cell.y + reach)};
}

std::vector<Point> SlideMaps::called_cells() const {
  const std::vector<float> strengths =
      tile_strengths(values_of(HeatScale::kProbability), values_of(HeatScale::kEvidence));
  std::vector<Point> called;
  for (size_t i = 0; has_regions_ && i < cells_.size(); ++i) {
    if (strengths[i] >= kCalled) called.push_back(cells_[i]);
  }
  return called;
}

const HeatLayer* SlideMaps::find(HeatScale scale) const {
  const auto layer = std::ranges::find(layers_, scale, &HeatLayer::scale);
  return layer == layers_.end() ? nullptr : &*layer;
}

}  // namespace milgrad
