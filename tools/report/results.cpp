#include "milgrad/tools/report/results.h"

#include <nlohmann/json.hpp>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/weights/whole_file.h"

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

}  // namespace

SlideResult SlideResult::of(size_t slide, const SlideScores& scores, const std::optional<Region>& tumour) {
  const profiler::Span stage("localisation");
  SlideResult result{slide, scores.probabilities};
  const TileLayout& layout = scores.layout;
  if (!tumour || scores.tile_probability.empty() || layout.corners.empty()) return result;
  const std::vector<float> probabilities = scores.shown(scores.tile_probability);
  const TileMap tiles{layout.corners, probabilities, layout.extent};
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

ScoredSlides scored_slides(const SlideResults& results, const Cohort& cohort) {
  ScoredSlides scored{.classes = static_cast<int>(cohort.classes.size())};
  for (const SlideResult& result : results) {
    scored.probabilities.insert(scored.probabilities.end(), result.probabilities.begin(), result.probabilities.end());
    scored.labels.push_back(cohort.slides[result.slide].label);
    scored.patients.push_back(cohort.slides[result.slide].patient);
  }
  return scored;
}

void write_metrics(const std::filesystem::path& path, const Results& results, const Cohort& cohort, double threshold) {
  const profiler::Span stage("metrics");
  Json metrics = {{"classes", cohort.classes}};
  if (cohort.classes.size() == 2) metrics.update({{"positive", cohort.classes[1]}, {"threshold", threshold}});
  const auto add = [&](Json& to, const char* name, const SlideResults& slides) {
    if (!slides.empty()) to[name] = figures_of(slides, cohort, threshold);
  };
  add(metrics, "validation", results.out_of_fold());
  add(metrics, "test", results.test);
  std::pair<double, double> best{-1, 0};
  for (int number = 1; const FoldResults& fold : results.folds) {
    Json figures = {{"fold", number}, {"validation_loss", fold.validation_loss}};
    add(figures, "validation", fold.validation);
    add(figures, "test", fold.test);
    const std::pair merit{figures["validation"]["auc"]["value"].get<double>(), -fold.validation_loss};
    if (merit > best) metrics["best_fold"] = number;
    best = std::max(best, merit);
    metrics["folds"].push_back(figures);
    ++number;
  }
  metrics["notes"] = cohort.notes;
  write_whole(path, metrics.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

MetricsFile::MetricsFile(const std::filesystem::path& path) {
  const Json metrics = Json::parse(read_whole(path, 256 << 20), nullptr, false);
  require(metrics.is_object(), "{}: damaged", path.string());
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
    text +=
        fmt::format("{} ({} slides{})\n", set, slides, set == "test" ? "" : ", which chose the epoch and threshold");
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
