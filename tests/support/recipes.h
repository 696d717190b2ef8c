#pragma once

#include "milgrad/models/registry.h"
#include "milgrad/models/training/head_training.h"

namespace milgrad {

// A built-in recipe with narrow layers and a short, fast schedule.
inline Recipe small_recipe(const std::string& name, int epochs = 12) {
  Recipe recipe = recipe_named(name);
  recipe.head_options.insert({{"hidden-units", 32}, {"attention-units", 16}});
  recipe.fit.epochs = epochs;
  recipe.fit.rule.rate = 3e-3;
  return recipe;
}

// For 16 features a tile. It gives tile probabilities.
inline Network small_network(const Device& device, const Recipe& recipe, int64_t classes = 2) {
  HeadConfig config = recipe.head_config(16, classes);
  config.tile_labels = true;
  return {device, config, 1};
}

inline const Target& class_target() { return target_named(ClassTarget::kName); }

inline History train_classes(const Recipe& recipe, const Network& network, BagStore& bags, std::vector<int> training,
                             std::vector<int> validation) {
  return train({recipe, network, class_target(), bags, std::move(training), std::move(validation)});
}

}  // namespace milgrad
