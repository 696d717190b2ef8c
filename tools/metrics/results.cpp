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

}  // namespace milgrad
