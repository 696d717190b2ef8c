#include "milgrad/tools/metrics/results.h"

#include <nlohmann/json.hpp>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/weights/files/whole_file.h"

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

Json figures_of(const SlideResults& results, const Cohort& cohort, double threshold) {
  const ScoredSlides scored = scored_slides(results, cohort);
  Json figures = {{"slides", results.size()}};
  for (const auto& [name, estimate] : classification_metrics(scored, threshold))
    figures[name] = {{"value", estimate.value}, {"low", estimate.low}, {"high", estimate.high}};
  figures["confusion"] = confusion_matrix(scored, threshold);
  add_mean_over_slides(figures, "dice", results, &SlideResult::dice);
  add_mean_over_slides(figures, "tile_specificity", results, &SlideResult::tile_specificity);
  std::vector<LesionMatches> lesions;
  for (const SlideResult& result : results) {
    if (result.lesions) lesions.push_back(*result.lesions);
  }
  if (const auto froc = froc_score(lesions)) figures["froc"] = {{"value", *froc}, {"slides", lesions.size()}};
  return figures;
}

void decide_slides(SlideResults& results, double threshold) {
  for (SlideResult& result : results) {
    result.prediction = predicted_class(result.probabilities, threshold);
    if (result.learnt_from_outlines || result.prediction != 0) continue;
    // The slide has no regions, and is scored so.
    if (result.dice) result.dice = 0;
    if (result.tile_specificity) result.tile_specificity = 1;
    if (result.lesions) result.lesions = LesionMatches{.lesions = result.lesions->lesions};
  }
}

}  // namespace

SlideResult SlideResult::of(size_t slide, const SlideScores& scores, const std::optional<Region>& tumour) {
  const profiler::Span stage("localisation");
  SlideResult result{
      .slide = slide, .probabilities = scores.probabilities, .learnt_from_outlines = scores.learnt_from_outlines};
  const TileLayout& layout = scores.layout;
  if (!tumour || layout.corners.empty()) return result;
  const std::vector<float> strengths = tile_strengths(scores.shown(scores.tile_probability), scores.shown_evidence());
  const TileMap tiles{layout.corners, strengths, layout.extent};
  if (tumour->empty()) result.tile_specificity = milgrad::tile_specificity(tiles);
  if (!tumour->empty()) result.dice = dice_score(tiles, *tumour);
  if (layout.slide_mpp > 0) result.lesions = match_lesions(detect_lesions(tiles), *tumour, layout.slide_mpp);
  return result;
}

SlideResults Results::out_of_fold() const {
  SlideResults all;
  for (const FoldResults& fold : folds) all.insert(all.end(), fold.validation.begin(), fold.validation.end());
  return all;
}

void Results::decide() {
  for (FoldResults& fold : folds) {
    decide_slides(fold.validation, fold_threshold);
    decide_slides(fold.test, fold_threshold);
  }
  decide_slides(test, threshold);
}

ScoredSlides scored_slides(const SlideResults& results, const Cohort& cohort) {
  ScoredSlides scored{.classes = static_cast<int>(cohort.classes.size())};
  for (const SlideResult& result : results) {
    scored.probabilities.insert(scored.probabilities.end(), result.probabilities.begin(), result.probabilities.end());
    scored.labels.push_back(cohort.slides[result.slide].label);
    scored.patients.push_back(cohort.slides[result.slide].patient);
  }
  return scored;
}

std::string metrics_json(const Results& results, const Cohort& cohort) {
  const profiler::Span stage("metrics");
  Json metrics = {{"classes", cohort.classes}};
  if (cohort.classes.size() == 2) {
    metrics.update({{"positive", cohort.classes[1]}, {"threshold", results.threshold}});
    if (!results.folds.empty()) metrics["fold_threshold"] = results.fold_threshold;
  }
  const auto add = [&](Json& to, const char* name, const SlideResults& slides, double threshold) {
    if (!slides.empty()) to[name] = figures_of(slides, cohort, threshold);
  };
  add(metrics, "validation", results.out_of_fold(), results.fold_threshold);
  add(metrics, "test", results.test, results.threshold);
  if (!results.test.empty()) metrics["test_is_unseen"] = results.test_is_unseen;
  std::pair<double, double> best{-1, 0};
  for (int number = 1; const FoldResults& fold : results.folds) {
    Json figures = {{"fold", number}, {"validation_loss", fold.validation_loss}};
    add(figures, "validation", fold.validation, results.fold_threshold);
    add(figures, "test", fold.test, results.fold_threshold);
    const std::pair merit{figures["validation"]["auc"]["value"].get<double>(), -fold.validation_loss};
    if (merit > best) metrics["best_fold"] = number;
    best = std::max(best, merit);
    metrics["folds"].push_back(figures);
    ++number;
  }
  metrics["notes"] = cohort.notes;
  return metrics.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

MetricsFile::MetricsFile(const std::filesystem::path& path) : MetricsFile(read_whole(path, 256 << 20), path) {}

MetricsFile::MetricsFile(const std::string& json, const std::string& source) {
  const Json metrics = Json::parse(json, nullptr, false);
  require(metrics.is_object(), "{}: damaged", source);
  test_is_unseen_ = metrics.value("test_is_unseen", true);
  positive_ = metrics.value("positive", "");
  const nlohmann::json flat = nlohmann::json(metrics).flatten();
  for (const auto& [pointer, value] : flat.items()) {
    if (value.is_number()) numbers_[pointer] = value.get<double>();
  }
}

double MetricsFile::number(const std::string& pointer) const {
  return numbers_.contains(pointer) ? numbers_.at(pointer) : NAN;
}

std::string MetricsFile::summary() const {
  std::string text;
  if (!positive_.empty())
    text = fmt::format("positive class: {}, at a threshold of {:.3f}\n", positive_, number("/threshold"));
  for (const std::string set : {"validation", "test"}) {
    const double slides = number("/" + set + "/slides");
    if (std::isnan(slides)) continue;
    std::string caveat = test_is_unseen_ ? "" : ", which could not be checked against the model's training slides";
    if (set == "validation") caveat = ", which chose the epoch and threshold";
    if (set == "validation" && std::abs(number("/fold_threshold") - number("/threshold")) > 0)
      caveat = fmt::format(", which chose the epoch and the folds' own threshold of {:.3f}", number("/fold_threshold"));
    text += fmt::format("{} ({} slides{})\n", set, slides, caveat);
    for (const char* name :
         {"auc", "auprc", "f1", "sensitivity", "specificity", "accuracy", "dice", "tile_specificity", "froc"}) {
      const auto part = [&](const char* field) { return number(fmt::format("/{}/{}/{}", set, name, field)); };
      if (std::isnan(part("value"))) continue;
      text += fmt::format("  {:<17}{:.3f}", name, part("value"));
      if (!std::isnan(part("low"))) text += fmt::format("  95 % interval {:.3f} to {:.3f}", part("low"), part("high"));
      if (!std::isnan(part("deviation")))
        text += fmt::format("  ± {:.3f} over {} slides", part("deviation"), part("slides"));
      text += "\n";
    }
  }
  return text;
}

}  // namespace milgrad
