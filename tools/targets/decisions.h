#pragma once

#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {

// Calibrates all results and gives each its threshold. Returns the deployed model's decision, which is fitted on all
// validation cases and serves the test set. A validation result gets one that was fitted on other patients.
Decision decide_out_of_fold(Findings& findings, const Cohort& cohort, const TargetTools& target,
                            const DecisionOptions& options);

}  // namespace milgrad
