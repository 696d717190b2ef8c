#pragma once

#include <optional>

#include "milgrad/tools/features/feature_file.h"
#include "milgrad/tools/job/inputs.h"
#include "milgrad/tools/slide/slide.h"

namespace milgrad {

// The user's word on what files leave open.
struct ScaleOptions {
  std::optional<double> slide_mpp;  // For slides that give none.
  std::filesystem::path mpp_table;  // slide_id,mpp. It overrides the slides.
  std::string coordinates;          // "pixels" or "microns", for feature files that don't say.
  std::filesystem::path slides;     // The folder of the slides that features or tiles were made from.
};

// Where a bag's tiles lie on their slide.
struct TileLayout {
  std::vector<Point> corners;  // Empty if unknown.
  double extent = 0;           // A tile's side in level-0 pixels.
  double slide_mpp = 0;        // 0 if unknown.
  Point bounds;                // QuPath's origin.
  Point slide_size;
  std::filesystem::path slide_path;
  bool bounds_known = true;  // If not, they are taken as 0,0.

  static TileLayout of(const FeatureHeader& header, std::vector<Point> corners);
};

class SlideScales {
 public:
  explicit SlideScales(ScaleOptions options);

  SlideOptions of(const std::string& slide_id) const;
  // Adds what the slide itself says, if it is in ScaleOptions::slides. Fails if that is a slide of another size.
  void consult_slide(const std::string& slide_id, TileLayout& layout) const;

  // Fails, saying what is missing, if the file's tiles can't be placed.
  TileLayout read_layout(const InputFile& features, FeatureHeader header) const;

 private:
  ScaleOptions options_;
  std::vector<double> table_mpps_;
  std::optional<IdIndex> table_ids_;
  std::vector<InputFile> slides_;
  std::optional<IdIndex> slide_ids_;
};

// Fails unless the size that `source` records, if any, is the slide's.
void require_slide_size(const Slide& slide, Point recorded, const std::string& source);

}  // namespace milgrad
