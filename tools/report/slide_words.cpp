#include "milgrad/tools/report/slide_words.h"

#include <cmath>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/heat_layer.h"

namespace milgrad {
namespace {

std::string familiarity_sentence(const Scores& scores) {
  if (std::isnan(scores.unfamiliarity)) return "This model can't tell whether the slide is like its training slides.";
  if (scores.unfamiliar())
    return fmt::format("Its unfamiliarity is {:.2f}, over the limit of 1.", scores.unfamiliarity);
  return fmt::format("This slide is like the training slides (unfamiliarity {:.2f}, with a limit of 1).",
                     scores.unfamiliarity);
}

std::string disagreement_sentence(const Scores& scores, const std::string& name) {
  constexpr int kDigits = 2;
  const std::string amount = scores.predictions.size() == 1
                                 ? fmt::format("{} in {}", plain_number(scores.disagreement, kDigits), name)
                                 : fmt::format("{:.3f} in the probability of {}", scores.disagreement, name);
  return fmt::format("The folds' networks differ by {} (standard deviation).", amount);
}

}  // namespace

std::string verdict_details(const SlideScores& scores, const Verdict& verdict) {
  const bool has_other_slides = scores.patient != nullptr && scores.patient->tiles > scores.tiles;
  return has_other_slides ? verdict.details + ", from all of the patient's slides" : verdict.details;
}

std::string trust_sentences(const Scores& scores, const std::string& name) {
  if (std::isnan(scores.disagreement)) return familiarity_sentence(scores);
  return familiarity_sentence(scores) + " " + disagreement_sentence(scores, name);
}

}  // namespace milgrad
