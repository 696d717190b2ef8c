#pragma once

#include "milgrad/tools/inference/model_file.h"
#include "milgrad/tools/inference/slide_scores.h"
#include "milgrad/tools/report/heatmap.h"

namespace milgrad {

// One slide's scores as every picture and export shows them.
class SlideMaps {
 public:
  SlideMaps(const SlideScores& scores, const ModelInfo& model);
  SlideMaps(const SlideMaps&) = delete;  // The layers point into it.

  // Squares that don't overlap: the tiles themselves or, where those do, their parts. Empty if places are unknown.
  const std::vector<Point>& cells() const { return cells_; }
  double cell_side() const { return cell_side_; }
  // Those that make up the predicted regions.
  std::vector<Point> called_cells() const;
  // A value a cell, which is the mean of the tiles that cover it.
  const std::vector<HeatLayer>& layers() const { return layers_; }
  const HeatLayer* find(HeatScale scale) const;

  // The evidence or, without it, the tile probability or, without that, the attention.
  HeatScale main_scale() const { return main_scale_; }
  // Attention doesn't say which class a tile speaks for, so alone it gives no regions and no values here.
  bool calls_tiles() const { return main_scale_ != HeatScale::kRank; }
  const std::vector<float>& main_tile_values() const { return main_tile_values_; }

  const std::string& class_name() const { return class_name_; }
  Point slide_size() const { return slide_size_; }  // At least as far as the tiles reach, if the slide doesn't say.

 private:
  const std::vector<float>& values_of(HeatScale scale) const { return values_[static_cast<int>(scale)]; }

  std::string class_name_;
  Point slide_size_;
  bool has_regions_ = false;
  std::vector<Point> cells_;
  double cell_side_ = 0;
  std::array<std::vector<float>, 3> values_;  // In the order of HeatScale.
  std::vector<HeatLayer> layers_;
  HeatScale main_scale_;
  std::vector<float> main_tile_values_;
};

}  // namespace milgrad
