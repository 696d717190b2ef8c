#pragma once

#include "milgrad/tools/features/layout.h"
#include "milgrad/tools/features/patch_files.h"
#include "milgrad/tools/job/settings.h"
#include "milgrad/tools/slide/annotations.h"
#include "milgrad/tools/slide/tiles.h"

namespace milgrad {

// What is unset follows the model, or else is 256 pixels at 0.5 µm/px.
struct TilingOptions {
  std::optional<double> mpp;
  std::optional<int> level;
  std::optional<int> size;
};

struct CuttingOptions {
  TilingOptions tiling;
  ScaleOptions scale;
  std::filesystem::path roi;        // Optional: a folder of annotations, outside which no tile is cut.
  std::vector<std::string> groups;  // NAME=inside|cutout|ignore
  int overlap = 1;                  // How many steps of the grid a tile spans.
  std::filesystem::path patches;    // Optional: patch files, whose coordinates take the place of the tissue's grid.
};

// An open slide and the tiles to take from it.
struct CutSlide {
  std::shared_ptr<const Slide> slide;
  Tiling tiling;
  std::vector<Point> tiles;

  // All but the encoder's part.
  FeatureHeader header() const;
};

// From a slide's file to its tissue tiles. Threads may share one.
class SlideCutter {
 public:
  explicit SlideCutter(const CuttingOptions& options);

  // Also saves the tissue picture, if `picture` is given.
  CutSlide cut(const InputFile& input, const std::optional<Destination>& picture = {}) const;

  int tile_size() const { return size_; }

  // What decides the tiles of every slide, and what else decides those of one.
  Settings settings() const;
  Settings settings(const InputFile& input) const;

 private:
  std::filesystem::path roi_file(const InputFile& input) const;
  Tiling tiling_of(const Slide& slide, const std::optional<Patches>& patches) const;

  CuttingOptions options_;
  std::optional<PatchFiles> patches_;
  int size_;
  double mpp_;
  SlideScales scales_;
  GroupRoles roles_;
  std::optional<AnnotationFolder> rois_;
};

}  // namespace milgrad
