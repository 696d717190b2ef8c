#pragma once

#include "milgrad/tools/cohort/cohort.h"

// Labels that are a number, or a time to an event.
namespace milgrad {

// These give each input its `value` and, for survival, its `event`. All slides are in one stratum.
Cohort read_value_cohort(const LabelOptions& options, const std::vector<InputFile>& inputs);
Cohort read_survival_cohort(const LabelOptions& options, const std::vector<InputFile>& inputs);

}  // namespace milgrad
