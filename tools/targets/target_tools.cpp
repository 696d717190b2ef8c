#include "milgrad/tools/targets/target_tools.h"

#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/models/targets/survival.h"
#include "milgrad/models/targets/value.h"
#include "milgrad/tools/targets/classes.h"
#include "milgrad/tools/targets/survival.h"
#include "milgrad/tools/targets/value.h"

namespace milgrad {

const TargetTools& target_tools(const std::string& name) {
  if (name == ClassTarget::kName) return class_tools();
  if (name == ValueTarget::kName) return value_tools();
  if (name == SurvivalTarget::kName) return survival_tools();
  fail("this milgrad doesn't know the target '{}'", name);
}

std::string target_of(const LabelOptions& options) {
  const bool has_times = !options.time_column.empty() || !options.event_column.empty();
  if (int{!options.column.empty()} + int{!options.value_column.empty()} + int{has_times} > 1)
    fail<UsageError>("give one of --label-column, --value-column, and --time-column with --event-column");
  if (!options.event_values.empty() && !has_times) fail<UsageError>("--event-value is for --event-column");
  if (options.has_classes()) return ClassTarget::kName;
  if (!options.classes.empty()) fail<UsageError>("--map is for classes");
  return has_times ? SurvivalTarget::kName : ValueTarget::kName;
}

Resampling by_patients(const SlideResults& results, const Cohort& cohort) {
  std::vector<std::string> names;
  for (const SlideResult& result : results) names.push_back(cohort.slides[result.slide].patient);
  return {number_patients(names, names.size())};
}

bool is_one_a_patient(const SlideResults& results, const Cohort& cohort) {
  std::set<std::string_view> patients;
  for (const SlideResult& result : results) patients.insert(cohort.slides[result.slide].patient);
  return patients.size() == results.size();
}

nlohmann::ordered_json estimates_json(const Estimates& estimates) {
  nlohmann::ordered_json all;
  for (const auto& [name, estimate] : estimates)
    all[name] = {{"value", estimate.value}, {"low", estimate.low}, {"high", estimate.high}};
  return all;
}

std::vector<double> single_predictions(const SlideResults& results) {
  std::vector<double> values;
  for (const SlideResult& result : results) values.push_back(result.predictions.at(0));
  return values;
}

bool stratify(Cohort& cohort, int folds, const std::vector<std::string>& names,
              const std::function<bool(const LabelledSlide&)>& is_second) {
  constexpr int kLeastToNest = 4;
  std::array<std::set<std::string>, 2> patients;
  for (const LabelledSlide& slide : cohort.slides) {
    if (slide.subset != Subset::kTest) patients[is_second(slide) ? 1 : 0].insert(slide.patient);
  }
  if (std::min(std::ssize(patients[0]), std::ssize(patients[1])) < std::max(folds, kLeastToNest)) return false;
  cohort.classes = names;
  for (LabelledSlide& slide : cohort.slides) slide.label = is_second(slide) ? 1 : 0;
  return true;
}

}  // namespace milgrad
