#pragma once

#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {

// Calibrates all results and gives each its threshold. Returns the deployed model's decision, which is fitted on all
// validation cases and serves the test set. A validation result gets a threshold that was fitted on other patients.
//
// All folds share the one calibration. One from the other folds would push a fold that is rich in a class away from
// that class, and so lower the pooled AUC.
Decision decide_out_of_fold(Findings& findings, const Cohort& cohort, const TargetTools& target,
                            const DecisionOptions& options);

}  // namespace milgrad
