#pragma once

#include "milgrad/models/model_cases.h"

// Checks of a user's loss or head before training. A digest of its values on fixed inputs stands for it among the
// settings, so that a run is not resumed after that code has changed.
namespace milgrad {

// Empty if there is no such loss.
std::string loss_digest(const Loss& loss, const Device& device, int32_t classes);
// Of its head, loss, validation score and optimiser. Empty for a built-in recipe.
std::string recipe_digest(const Recipe& recipe, const HeadTask& task);

// Fails if its maps can't be made, or if one bag of a batch affects another's logits.
void refuse_faulty_head(const Recipe& recipe, const HeadConfig& config, const Target& target);

struct LossShape {
  int64_t rows, classes;
};

// These fail if a user's loss has no gradient, as one that compares bags has none in a step of one bag.
void refuse_flat_loss(const Loss& loss, const Device& device, LossShape shape, const std::string& name);
void refuse_flat_recipe(const Recipe& recipe, const HeadTask& task);

}  // namespace milgrad
