#include "milgrad/tools/cohort/cases.h"

#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {

std::vector<Case> group_cases(const Cohort& cohort) {
  const auto facts = [](const LabelledSlide& slide) {
    return std::tie(slide.label, slide.value, slide.event, slide.numbers, slide.subset, slide.fold);
  };
  std::map<std::string, const LabelledSlide*> first_of_patient;
  std::set<std::string> with_different_labels;
  for (const LabelledSlide& slide : cohort.slides) {
    const LabelledSlide& first = *first_of_patient.try_emplace(slide.patient, &slide).first->second;
    if (facts(slide) != facts(first)) with_different_labels.insert(slide.patient);
  }

  std::vector<Case> cases;
  std::map<std::string, size_t> case_of_patient;
  for (size_t i = 0; i < cohort.slides.size(); ++i) {
    const std::string& patient = cohort.slides[i].patient;
    if (with_different_labels.contains(patient)) {
      cases.push_back({.slides = {i}, .whole_patient = false});
      continue;
    }
    const auto [place, is_new] = case_of_patient.try_emplace(patient, cases.size());
    if (is_new) cases.emplace_back();
    cases[place->second].slides.push_back(i);
  }
  return cases;
}

void note_patients_with_different_labels(Cohort& cohort) {
  std::set<std::string> patients;
  for (const Case& joined : group_cases(cohort)) {
    if (!joined.whole_patient) patients.insert(cohort.slides[joined.slides[0]].patient);
  }
  if (patients.empty()) return;
  cohort.notes.push_back(fmt::format("scored by slide alone, patients whose slides have different labels ({}): {}",
                                     patients.size(), listed({patients.begin(), patients.end()})));
}

}  // namespace milgrad
