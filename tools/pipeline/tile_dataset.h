#pragma once

#include "milgrad/tools/cohort/tile_cohort.h"
#include "milgrad/tools/job/monitor.h"

namespace milgrad {

// Where the tiles of training come from: one of the two folders.
struct TileInputs {
  std::filesystem::path tiles, slides;
  CuttingOptions cutting;  // Tile files are resized to its size, and its µm/px is the user's word on their scale.
};

// The labelled patients of end-to-end training.
struct TileDataset {
  Cohort cohort;                       // A row a patient.
  std::vector<TiledPatient> patients;  // One for each row.
  int tile_size = 0;
  TilingOptions tiling;  // How slides are to be cut for the model.
  double mpp = 0;        // The tiles' actual µm/px, or 0 if unknown.

  // Of every tile's name or place.
  std::string digest() const;
  // Reads every tile once, so that a damaged one is named before training and not hours into it.
  void check_tiles(const Monitor& monitor) const;
};

TileDataset read_tile_dataset(const TileInputs& inputs, const LabelOptions& labels, const Monitor& monitor);

}  // namespace milgrad
