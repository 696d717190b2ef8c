#pragma once

#include <filesystem>

#include "milgrad/tools/cohort/cohort.h"

namespace milgrad {

// Replaces each slide's site by the hospital that a table gives for it. TCGA, for one, has a site code for each
// hospital and study.
void merge_sites(Cohort& cohort, const std::filesystem::path& site_map);

// Whether there are sites, and none has slides of two classes outside the test set.
bool each_site_has_one_class(const Cohort& cohort);

}  // namespace milgrad
