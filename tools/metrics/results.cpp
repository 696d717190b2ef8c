#include "milgrad/tools/metrics/results.h"

#include "milgrad/engine/profiler.h"

namespace milgrad {

SlideResult SlideResult::of(size_t slide, const SlideScores& scores, const std::optional<Region>& tumor) {
  const profiler::Span stage("localisation");
  SlideResult result{
      .slide = slide, .predictions = scores.predictions, .learnt_from_outlines = scores.learnt_from_outlines};
  const TileLayout& layout = scores.layout;
  if (!tumor || layout.corners.empty()) return result;
  const std::vector<float> strengths = tile_strengths(scores.shown(scores.tile_probability), scores.shown_evidence());
  if (strengths.empty()) return result;
  const TileMap tiles{layout.corners, strengths, layout.extent};
  if (tumor->empty()) {
    result.tile_specificity = milgrad::tile_specificity(tiles);
  } else {
    result.dice = dice_score(tiles, *tumor);
  }
  if (layout.slide_mpp > 0) result.lesions = match_lesions(detect_lesions(tiles), *tumor, layout.slide_mpp);
  return result;
}

void SlideResult::drop_regions() {
  if (dice) dice = 0;
  if (tile_specificity) tile_specificity = 1;
  if (lesions) lesions = LesionMatches{.lesions = lesions->lesions};
}

SlideResults Results::of(ScoredSet set) const {
  if (set == ScoredSet::kTest) return test;
  SlideResults all;
  for (const FoldResults& fold : folds) all.insert(all.end(), fold.validation.begin(), fold.validation.end());
  return all;
}

void Results::each_list(const std::function<void(SlideResults&)>& visit) {
  for (FoldResults& fold : folds) {
    visit(fold.validation);
    visit(fold.test);
  }
  visit(test);
}

Results as_cases(Results slides, const Cohort& cohort) {
  std::map<size_t, Case> by_slide;
  for (const Case& joined : group_cases(cohort)) by_slide[joined.slides[0]] = joined;
  slides.each_list([&](SlideResults& list) {
    for (SlideResult& result : list) result.joined = by_slide.at(result.slide);
  });
  return slides;
}

Results Findings::patients() const {
  Results whole = cases;
  whole.each_list([](SlideResults& list) {
    std::erase_if(list, [](const SlideResult& result) { return !result.joined.whole_patient; });
  });
  return whole;
}

bool Findings::leads_by_patient() const {
  const Results whole = patients();
  bool differs = false;
  for (const ScoredSet set : {ScoredSet::kValidation, ScoredSet::kTest}) {
    const SlideResults of_set = whole.of(set);
    size_t covered = 0;
    for (const SlideResult& patient : of_set) covered += patient.joined.slides.size();
    if (!covers_enough(covered, slides.of(set).size())) return false;
    differs |= of_set.size() != slides.of(set).size();
  }
  return differs;
}

}  // namespace milgrad
