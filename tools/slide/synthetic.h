#pragma once

#include <filesystem>
#include <vector>

#include "milgrad/tools/slide/pyramid.h"
#include "milgrad/tools/slide/region.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {

// Generated slides that look like H&E, for the demo, tests and benchmarks. Tumour has denser, larger, darker nuclei.
// Tissue is counted in tiles of 128 µm: 256 pixels at 0.5 µm/px. One seed gives the same pixels.
struct SyntheticSlideOptions {
  uint64_t seed = 0;
  int tissue_tiles = 80;            // Roughly. Tiles on an edge add a few.
  int pieces = 1;                   // The tissue is shared among pieces spread over the slide.
  double tumor_share = 0;           // Of each piece, below 1.
  PyramidOptions file{.mpp = 0.5};  // Without a size, the slide just holds its tissue.
};

// Returns the outlines of the tumours.
std::vector<Outline> write_synthetic_slide(const Destination& destination, const SyntheticSlideOptions& options);

struct SyntheticCohortOptions {
  uint64_t seed = 0;
  int slides = 40;       // Normal and tumor in turn, one a patient.
  int test_slides = 12;  // The last ones.
  int min_tiles = 60, max_tiles = 100;
  double mpp = 0.5;
};

// Writes slides/*.tiff, annotations/*.xml for the tumour slides, and last labels.csv (case_id,slide_id,label,split).
void write_synthetic_cohort(const std::filesystem::path& folder, const SyntheticCohortOptions& options = {});
void write_synthetic_cohort(const std::function<Destination(const std::string& name)>& file,
                            const SyntheticCohortOptions& options);

}  // namespace milgrad
