#pragma once

#include "milgrad/tools/cohort/cohort.h"

namespace milgrad {

// Slides that are trained on and scored as one. They are all of a patient's if those share a label, and otherwise each
// slide is a case by itself.
struct Case {
  std::vector<size_t> slides;  // Indices into Cohort::slides, in rising order.
  bool whole_patient = true;
};

// In the order of their first slides.
std::vector<Case> group_cases(const Cohort& cohort);

void note_patients_with_different_labels(Cohort& cohort);

}  // namespace milgrad
