#pragma once

#include "milgrad/models/end_to_end/tile_feed.h"
#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/features/cutting.h"
#include "milgrad/tools/slide/tile_folder.h"

// The slides of end-to-end training and prediction: folders of tile files, or whole slides that are cut as they are
// read.
namespace milgrad {

struct TiledSlide {
  static TiledSlide cut(const InputFile& input, const SlideCutter& cutter);
  int size() const { return static_cast<int>(files.empty() ? layout.corners.size() : files.size()); }

  InputFile input;              // Its path is the slide's, or that of its tiles' folder.
  std::vector<TileFile> files;  // Empty for a whole slide.
  TileLayout layout;            // Of tile files, the extent is the spacing of their positions.
  Tiling tiling;                // Of a whole slide.
};

// The slides under the folders, sorted by id.
std::vector<TiledSlide> list_tiled_slides(const std::vector<std::filesystem::path>& folders);

// The labels of the table or, without one, of the class folders. Folders named train and test give the split unless
// the table does.
Cohort label_tiled_slides(const LabelOptions& options, const std::vector<TiledSlide>& slides);

// What gets one prediction: the slides of a patient, whose tiles are numbered one slide after another.
struct TiledPatient {
  std::vector<TiledSlide> slides;

  int size() const;
  std::pair<const TiledSlide&, int> locate(int tile) const;
};

// Joins each patient's slides, in `cohort` too: a patient with several then has one row, under the patient's id. A
// patient whose slides differ in label keeps a row for each. The result has the order of the rows.
std::vector<TiledPatient> join_patients(Cohort& cohort, std::vector<TiledSlide> slides);

struct TileReading {
  int size;              // Pixels a side.
  bool macenko = false;  // Whether stains are normalised.
};

// Reads the tiles for `device`. `patients` must outlive the source.
TileSource tile_source(const std::vector<TiledPatient>& patients, TileReading reading, const Device& device);

}  // namespace milgrad
