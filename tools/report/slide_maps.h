#pragma once

#include "milgrad/tools/inference/slide_scores.h"
#include "milgrad/tools/report/heat_layer.h"
#include "milgrad/tools/slide/annotation_formats.h"
#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {

// One slide's scores as every picture and export shows them.
class SlideMaps {
 public:
  SlideMaps(const SlideScores& scores, const ModelInfo& model, const Verdict& verdict);

  // Squares that don't overlap: the tiles themselves or, where those do, their parts. Empty if places are unknown.
  const std::vector<Point>& cells() const { return cells_; }
  double cell_side() const { return cell_side_; }
  // A value a cell, which is the mean of the tiles that cover it. Empty if there are no cells.
  const std::vector<HeatLayer>& layers() const { return layers_; }
  // The first that there is of evidence, tile probability, attention and unfamiliarity. There must be a layer.
  const HeatLayer& main_layer() const;
  // The evidence or, without it, the tile probability, with a value a tile. No other layer says which way a tile leans.
  const std::optional<HeatLayer>& leanings() const { return leanings_; }

  // Only a class has regions.
  bool calls_tiles() const { return calls_tiles_; }
  const std::vector<DrawnShape>& regions() const { return regions_; }

  const std::string& class_name() const { return class_name_; }
  Point slide_size() const { return slide_size_; }  // At least as far as the tiles reach, if the slide doesn't say.

 private:
  std::string class_name_;
  Point slide_size_;
  std::vector<Point> cells_;
  double cell_side_ = 0;
  std::vector<HeatLayer> layers_;
  std::optional<HeatLayer> leanings_;
  bool calls_tiles_ = false;
  std::vector<DrawnShape> regions_;
};

}  // namespace milgrad
