#pragma once

#include "milgrad/tools/inference/slide_scores.h"
#include "milgrad/tools/targets/target_tools.h"

// What a slide's page and its figure both say of the prediction. It is ASCII, which is all that the figure's font has.
namespace milgrad {

inline constexpr const char* kUnfamiliarWarning =
    "This slide is unlike the training slides, so its prediction should not be trusted.";

// What follows the verdict's name.
std::string verdict_details(const SlideScores& scores, const Verdict& verdict);

// How familiar the slide is and, of an ensemble, how far its folds disagree. `name` is that of the shown output.
std::string trust_sentences(const Scores& scores, const std::string& name);

}  // namespace milgrad
