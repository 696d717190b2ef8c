#include "milgrad/tools/inference/scores.h"

#include <algorithm>

namespace milgrad {

int SlideScores::shown_class() const {
  return probabilities.size() == 2 ? 1 : std::ranges::max_element(probabilities) - probabilities.begin();
}

std::vector<float> SlideScores::shown(const std::vector<float>& per_tile) const {
  std::vector<float> column;
  for (size_t i = shown_class(); i < per_tile.size(); i += probabilities.size()) column.push_back(per_tile[i]);
  return column;
}

std::vector<float> SlideScores::shown_evidence() const {
  const size_t classes = probabilities.size();
  std::vector<float> terms = shown(evidence);
  for (size_t i = 0; i < terms.size(); ++i) {
    float others = -terms[i];
    for (size_t c = 0; c < classes; ++c) others += evidence[i * classes + c];
    terms[i] = (terms[i] - others / (classes - 1)) * terms.size();
  }
  return terms;
}

SlideScores mean_scores(std::span<const SlideScores> members) {
  SlideScores mean = members[0];
  const auto average = [&](auto field) {
    for (size_t i = 0; i < (mean.*field).size(); ++i) {
      double sum = 0;
      for (const SlideScores& member : members) sum += (member.*field)[i];
      (mean.*field)[i] = sum / static_cast<double>(members.size());
    }
  };
  average(&SlideScores::probabilities);
  for (const auto field : {&SlideScores::attention, &SlideScores::evidence, &SlideScores::tile_probability})
    average(field);
  return mean;
}

}  // namespace milgrad
