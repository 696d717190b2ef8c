#include "milgrad/tools/targets/decisions.h"

#include <algorithm>
#include <set>

namespace milgrad {
namespace {

using PatientParts = std::map<std::string, int>;

PatientParts parts_by_fold(const Results& cases, const Cohort& cohort) {
  PatientParts parts;
  for (int fold = 0; fold < std::ssize(cases.folds); ++fold) {
    for (const SlideResult& result : cases.folds[fold].validation) parts[cohort.slides[result.slide].patient] = fold;
  }
  return parts;
}

// A single fold has no others to fit on, so its patients are dealt into parts, class by class.
PatientParts dealt_parts(const SlideResults& cases, const Cohort& cohort) {
  constexpr int kParts = 5;
  std::set<std::pair<int, std::string>> by_class;
  for (const SlideResult& result : cases)
    by_class.emplace(cohort.slides[result.slide].label, cohort.slides[result.slide].patient);
  PatientParts parts;
  for (const auto& [label, patient] : by_class) parts.try_emplace(patient, parts.size() % kParts);
  return parts;
}

// By part: the threshold that is fitted on the cases of all the other parts.
std::map<int, double> thresholds_from_others(const SlideResults& cases, const PatientParts& parts, const Cohort& cohort,
                                             const TargetTools& target, const ThresholdGoal& goal) {
  std::map<int, double> thresholds;
  for (const auto& [patient, part] : parts) {
    if (thresholds.contains(part)) continue;
    SlideResults others = cases;
    std::erase_if(others, [&, own = part](const SlideResult& result) {
      return parts.at(cohort.slides[result.slide].patient) == own;
    });
    thresholds[part] = target.fit_decision(others, cohort, {.calibrate = false, .goal = goal}).threshold;
  }
  return thresholds;
}

// An ensemble's members are calibrated one by one, since it was single members that were scored out of fold.
void apply_decision(const Decision& decision, Results& results) {
  results.each_list([&](SlideResults& list) {
    for (SlideResult& result : list) {
      result.predictions = decision.calibration(result.predictions);
      result.threshold = decision.threshold;
    }
  });
  if (decision.calibration.changes_nothing()) return;
  for (size_t i = 0; i < results.test.size(); ++i) {
    std::vector<Scores> members;
    members.reserve(results.folds.size());
    for (const FoldResults& fold : results.folds) members.push_back({fold.test[i].predictions});
    results.test[i].predictions = decision.calibration.ensemble(members).predictions;
  }
}

}  // namespace

Decision decide_out_of_fold(Findings& findings, const Cohort& cohort, const TargetTools& target,
                            const DecisionOptions& options) {
  const Decision deployed = target.fit_decision(findings.cases.of(ScoredSet::kValidation), cohort, options);
  apply_decision(deployed, findings.slides);
  apply_decision(deployed, findings.cases);

  const SlideResults cases = findings.cases.of(ScoredSet::kValidation);
  const PatientParts parts =
      findings.cases.folds.size() == 1 ? dealt_parts(cases, cohort) : parts_by_fold(findings.cases, cohort);
  const std::map<int, double> thresholds = thresholds_from_others(cases, parts, cohort, target, options.goal);
  for (Results* results : {&findings.slides, &findings.cases}) {
    for (FoldResults& fold : results->folds) {
      for (SlideResult& result : fold.validation)
        result.threshold = thresholds.at(parts.at(cohort.slides[result.slide].patient));
    }
  }
  return deployed;
}

}  // namespace milgrad
