#include "milgrad/models/scores.h"

#include <algorithm>

#include "milgrad/models/statistics.h"

namespace milgrad {

int Scores::shown_output() const {
  return predictions.size() == 2 ? 1 : std::ranges::max_element(predictions) - predictions.begin();
}

std::vector<float> Scores::shown(const std::vector<float>& per_tile) const {
  std::vector<float> column;
  for (size_t i = shown_output(); i < per_tile.size(); i += predictions.size()) column.push_back(per_tile[i]);
  return column;
}

std::vector<float> Scores::shown_evidence() const {
  const size_t outputs = predictions.size();
  const size_t other_outputs = std::max<size_t>(outputs - 1, 1);
  std::vector<float> terms = shown(evidence);
  for (size_t tile = 0; tile < terms.size(); ++tile) {
    float others = -terms[tile];
    for (size_t output = 0; output < outputs; ++output) others += evidence[tile * outputs + output];
    terms[tile] = (terms[tile] - others / other_outputs) * terms.size();
  }
  return terms;
}

Scores mean_scores(std::span<const Scores> members) {
  Scores mean = members[0];
  const auto average = [&](auto field) {
    for (size_t i = 0; i < (mean.*field).size(); ++i) {
      double sum = 0;
      for (const Scores& member : members) sum += (member.*field)[i];
      (mean.*field)[i] = sum / static_cast<double>(members.size());
    }
  };
  average(&Scores::predictions);
  for (const auto field : {&Scores::attention, &Scores::evidence, &Scores::tile_probability}) average(field);
  std::vector<double> shown;
  for (const Scores& member : members) shown.push_back(member.predictions[mean.shown_output()]);
  mean.disagreement = mean_and_deviation(shown).second;
  return mean;
}

}  // namespace milgrad
