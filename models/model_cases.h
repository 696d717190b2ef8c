#pragma once

#include "milgrad/engine/op_cases.h"
#include "milgrad/models/targets/classes.h"
#include "milgrad/models/training/recipe.h"

namespace milgrad {

// A whole model at a reduced size with its recipe's loss, on seeded weights and inputs that are the same on every
// device.
struct ModelCase {
  struct Instance {
    std::vector<NamedTensor> parameters;
    std::function<Tensor()> loss;  // With the same dropout masks and samples at each call.
  };
  std::string name;
  std::function<Instance(const Device&)> make;
};

// What a head is trained for.
struct HeadTask {
  int64_t inputs;
  int64_t classes = 2;  // For other targets, the strata.
  std::string target = ClassTarget::kName;

  HeadConfig config(const Recipe& recipe) const {
    return recipe.head_config(inputs, target_named(target).outputs(classes, recipe.batch));
  }
};

// A recipe's head and loss, on one batch of made-up bags of unequal sizes.
ModelCase recipe_case(const Recipe& recipe, const HeadTask& task, int bag_count);

// Its own validation score of made-up logits, or 0 if it has none.
double made_up_validation_score(const Recipe& recipe, const HeadTask& task);

// The built-in models, and every recipe that a user has registered. `width` scales the layers. Gradient checks take 2;
// from 16 on, the fast paths of every back end are used.
std::vector<ModelCase> model_cases(int64_t width);

std::vector<double> whole_gradient(const std::vector<NamedTensor>& parameters);

// With the reference: that of the loss if it is off, and otherwise that of the whole gradient.
Agreement compare(const ModelCase& model, const Device& device);

}  // namespace milgrad
