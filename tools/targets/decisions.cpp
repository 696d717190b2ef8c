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

void apply_decision(const Decision& decision, SlideResult& result) {
  result.predictions = decision.calibration(result.predictions);
  result.threshold = decision.threshold;
}

// An ensemble's members are calibrated one by one, since it was single members that were scored out of fold.
void decide_test_set(Results& results, const Decision& decision) {
  for (size_t i = 0; i < results.test.size(); ++i) {
    std::vector<Scores> members;
    for (FoldResults& fold : results.folds) {
      apply_decision(decision, fold.test[i]);
      members.push_back({fold.test[i].predictions});
    }
    if (!decision.calibration.changes_nothing()) results.test[i].predictions = mean_scores(members).predictions;
    results.test[i].threshold = decision.threshold;
  }
}

}  // namespace

Decision decide_out_of_fold(Findings& findings, const Cohort& cohort, const TargetTools& target,
                            const DecisionOptions& options) {
  const SlideResults cases = findings.cases.of(ScoredSet::kValidation);
  const Decision deployed = target.fit_decision(cases, cohort, options);

  const bool is_single = findings.cases.folds.size() == 1;
  const PatientParts parts = is_single ? dealt_parts(cases, cohort) : parts_by_fold(findings.cases, cohort);
  const auto part_of = [&](const SlideResult& result) { return parts.at(cohort.slides[result.slide].patient); };
  std::map<int, Decision> decisions;
  for (const auto& [patient, part] : parts) {
    if (decisions.contains(part)) continue;
    SlideResults others = cases;
    std::erase_if(others, [&, own = part](const SlideResult& result) { return part_of(result) == own; });
    if (is_single) {
      // One network keeps one calibration, or its ranking of the patients would change.
      for (SlideResult& other : others) apply_decision(deployed, other);
      decisions[part] = {deployed.calibration,
                         target.fit_decision(others, cohort, {.calibrate = false, .goal = options.goal}).threshold};
    } else {
      decisions[part] = target.fit_decision(others, cohort, options);
    }
  }

  for (Results* results : {&findings.slides, &findings.cases}) {
    for (FoldResults& fold : results->folds) {
      for (SlideResult& result : fold.validation) apply_decision(decisions.at(part_of(result)), result);
    }
    decide_test_set(*results, deployed);
  }
  return deployed;
}

}  // namespace milgrad
