#pragma once

#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/features/layout.h"
#include "milgrad/tools/job/monitor.h"
#include "milgrad/tools/slide/region.h"

namespace milgrad {

struct AnnotationOptions {
  std::filesystem::path folder;
  std::vector<std::string> groups;         // NAME=inside|cutout|ignore
  std::filesystem::path partly_annotated;  // Optional: a file of slide ids, whose outlines are not to be trusted.
  bool zero_bounds = false;                // The user's word that bounds which are not recorded start at 0,0.
};

// The tumour of each of the cohort's slides: empty for a negative slide, and nothing where it is unknown. Notes, which
// the cohort keeps, account for every annotation that is not used. Without a folder, all are unknown.
std::vector<std::optional<Region>> read_tumors(const AnnotationOptions& options, Cohort& cohort,
                                               const std::function<const TileLayout&(size_t slide)>& layout_of,
                                               const Monitor& monitor);

}  // namespace milgrad
