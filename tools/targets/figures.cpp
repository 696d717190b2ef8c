#include "milgrad/tools/targets/figures.h"

#include <nlohmann/json.hpp>

#include "milgrad/engine/profiler.h"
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

}  // namespace

void drop_regions_of_negative_slides(Results& results, const ModelInfo& model) {
  const TargetTools& target = target_tools(model.target);
  const auto drop = [&](SlideResults& slides, double threshold) {
    for (SlideResult& result : slides) {
      if (!result.learnt_from_outlines && target.verdict(result.predictions, model, threshold).is_negative)
        result.drop_regions();
    }
  };
  for (FoldResults& fold : results.folds) {
    drop(fold.validation, results.fold_threshold);
    drop(fold.test, results.fold_threshold);
  }
  drop(results.test, results.threshold);
}

std::string metrics_json(const Results& results, const Cohort& cohort, const TargetTools& target) {
  const profiler::Span stage("metrics");
  const auto add_set = [&](Json& to, ScoredSet set, const SlideResults& slides, double threshold) {
    if (slides.empty()) return;
    Json figures = {{"slides", slides.size()}};
    figures.update(target.figures(slides, cohort, threshold));
    add_localisation(figures, slides);
    to[set_name(set)] = figures;
  };
  Json metrics = target.preamble(results, cohort);
  for (const ScoredSet set : {ScoredSet::kValidation, ScoredSet::kTest})
    add_set(metrics, set, results.of(set), results.threshold_of(set));
  if (!results.test.empty()) metrics["test_is_unseen"] = results.test_is_unseen;

  std::pair<double, double> best{-INFINITY, 0};
  for (size_t i = 0; i < results.folds.size(); ++i) {
    const FoldResults& fold = results.folds[i];
    Json figures = {{"fold", i + 1}, {"validation_loss", fold.validation_loss}};
    add_set(figures, ScoredSet::kValidation, fold.validation, results.fold_threshold);
    add_set(figures, ScoredSet::kTest, fold.test, results.fold_threshold);
    const std::pair merit{figures["validation"][target.leading_figure()]["value"].get<double>(), -fold.validation_loss};
    if (merit > best) metrics["best_fold"] = i + 1;
    best = std::max(best, merit);
    metrics["folds"].push_back(figures);
  }
  metrics["notes"] = cohort.notes;
  return metrics.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace milgrad
