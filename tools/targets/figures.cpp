#include "milgrad/tools/targets/figures.h"

#include <nlohmann/json.hpp>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/metrics/metrics.h"

namespace milgrad {
namespace {

using Json = nlohmann::ordered_json;

void add_mean_over_slides(Json& figures, const char* name, const SlideResults& results,
                          std::optional<double> SlideResult::*field) {
  std::vector<double> values;
  for (const SlideResult& result : results) {
    if (result.*field) values.push_back(*(result.*field));
  }
  if (values.empty()) return;
  const auto [mean, deviation] = mean_and_deviation(values);
  figures[name] = {{"value", mean}, {"deviation", deviation}, {"slides", values.size()}};
}

void add_localisation(Json& figures, const SlideResults& results) {
  add_mean_over_slides(figures, "dice", results, &SlideResult::dice);
  add_mean_over_slides(figures, "tile_specificity", results, &SlideResult::tile_specificity);
  std::vector<LesionMatches> lesions;
  for (const SlideResult& result : results) {
    if (result.lesions) lesions.push_back(*result.lesions);
  }
  if (const auto froc = froc_score(lesions)) figures["froc"] = {{"value", *froc}, {"slides", lesions.size()}};
}

// Gives each figure of a set the mean and deviation of the folds in which it is defined.
void add_spread_over_folds(Json& figures, const Json& folds, const char* set) {
  for (const FigureName& figure : kFigureNames) {
    const Json::json_pointer pointer(fmt::format("/{}/{}/value", set, figure.key));
    std::vector<double> values;
    for (const Json& fold : folds) {
      if (fold.contains(pointer) && !std::isnan(fold.at(pointer).get<double>())) values.push_back(fold.at(pointer));
    }
    if (values.size() < 2 || !figures.contains(figure.key)) continue;
    const auto [mean, deviation] = mean_and_deviation(values);
    figures[figure.key]["fold_mean"] = mean;
    figures[figure.key]["fold_deviation"] = deviation;
  }
}

// All sets and folds, by slide or by patient.
class LevelFigures {
 public:
  LevelFigures(const char* unit, const Cohort& cohort, const TargetTools& target)
      : unit_(unit), cohort_(cohort), target_(target) {}

  Json of(const Results& results) const {
    Json folds = Json::array();
    for (const FoldResults& fold : results.folds) folds.push_back(of_fold(fold, folds.size() + 1));
    Json level = Json::object();
    for (const ScoredSet set : {ScoredSet::kValidation, ScoredSet::kTest}) {
      const SlideResults scored = results.of(set);
      if (scored.empty()) continue;
      Json figures = of_list(scored);
      add_spread_over_folds(figures, folds, set_name(set));
      target_.add_details(figures, scored, cohort_);
      if (is_one_a_patient(scored, cohort_))
        figures[target_.leading_figure()]["p_value"] = target_.p_value(scored, cohort_);
      level[set_name(set)] = figures;
    }
    if (!folds.empty()) level["folds"] = folds;
    return level;
  }

 private:
  Json of_list(const SlideResults& results) const {
    Json figures = {{unit_, results.size()}};
    figures.update(target_.figures(results, cohort_));
    add_localisation(figures, results);
    return figures;
  }

  Json of_fold(const FoldResults& fold, size_t number) const {
    Json figures = {{"fold", number}, {"name", fold.name}, {"validation_loss", fold.validation_loss}};
    if (!fold.validation.empty()) figures["validation"] = of_list(fold.validation);
    if (!fold.test.empty()) figures["test"] = of_list(fold.test);
    return figures;
  }

  const char* unit_;
  const Cohort& cohort_;
  const TargetTools& target_;
};

// By the leading figure on validation, and then by the loss.
size_t best_fold(const Json& folds, const TargetTools& target) {
  std::pair<double, double> best{-INFINITY, 0};
  size_t number = 1;
  for (const Json& fold : folds) {
    const std::pair merit{fold["validation"][target.leading_figure()]["value"].get<double>(),
                          -fold["validation_loss"].get<double>()};
    if (merit > best) {
      best = merit;
      number = fold["fold"];
    }
  }
  return number;
}

}  // namespace

void drop_regions_of_negative_slides(Results& results, const ModelInfo& model) {
  const TargetTools& target = target_tools(model.target);
  results.each_list([&](SlideResults& slides) {
    for (SlideResult& result : slides) {
      if (!result.learnt_from_outlines && target.verdict(result.predictions, model, result.threshold).is_negative)
        result.drop_regions();
    }
  });
}

std::string metrics_json(const Findings& findings, const Cohort& cohort, const ModelInfo& model) {
  const profiler::Span stage("metrics");
  const TargetTools& target = target_tools(model.target);
  Json metrics = target.preamble(model);
  metrics["leads_by_patient"] = findings.leads_by_patient();
  if (!findings.slides.test.empty()) metrics["test_is_unseen"] = findings.test_is_unseen;
  if (!findings.slides.folds.empty()) metrics["validation_chose_epoch"] = findings.validation_chose_epoch;
  metrics.update(LevelFigures("slides", cohort, target).of(findings.slides));
  if (metrics.contains("folds")) {
    const size_t best = best_fold(metrics["folds"], target);
    metrics["best_fold"] = best;
  }
  metrics["patients"] = LevelFigures("patients", cohort, target).of(findings.patients());
  metrics["notes"] = cohort.notes;
  return metrics.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace milgrad
