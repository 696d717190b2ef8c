#pragma once

#include "milgrad/tools/targets/target_tools.h"

// From results to metrics.json, for `train` and `evaluate` alike.
namespace milgrad {

// A model that saw no outlines has no regions on a slide that it calls negative, and is scored so. Call it once the
// thresholds are set.
void drop_regions_of_negative_slides(Results& results, const ModelInfo& model);

std::string metrics_json(const Findings& findings, const Cohort& cohort, const ModelInfo& model);

}  // namespace milgrad
