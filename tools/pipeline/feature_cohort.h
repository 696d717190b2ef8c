#pragma once

#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/features/feature_cache.h"
#include "milgrad/tools/inference/model_file.h"

namespace milgrad {

// Labelled feature files that can be trained on together.
struct FeatureCohort {
  Cohort cohort;
  std::vector<FeatureHeader> headers;  // One a slide.
  ModelInfo origin;                    // How the features were made: identity, encoder weights and tiling.

  // Of some of the slides.
  FeatureFiles files(const std::vector<size_t>& slides) const;
  int64_t tiles(const std::vector<size_t>& slides) const;
};

// Leaves out, with a note, slides without tiles. Refuses features of different encoders, weights or scales.
FeatureCohort read_feature_cohort(const std::filesystem::path& folder, const LabelOptions& labels);
FeatureCohort read_feature_cohort(const std::filesystem::path& folder, const LabelOptions& labels, FeatureCache& cache);

}  // namespace milgrad
