#include "milgrad/models/training/recipe.h"

#include <algorithm>

#include "milgrad/kernels/error.h"

namespace milgrad {

void Recipe::set(const std::string& option, double value) {
  const auto found = std::ranges::find(options, option, &RecipeOption::name);
  const bool refused = found == options.end() || (found->least == found->most && value != found->least);
  if (refused) fail<UsageError>("--{} is not for the recipe {}", option, name);
  const bool in_range = value >= found->least && value <= found->most;
  if (!in_range) fail<UsageError>("--{} must be from {} to {}", option, found->least, found->most);
  found->value = value;
}

HeadConfig Recipe::head_config(int64_t inputs, int64_t outputs) const {
  HeadConfig config{.name = head, .inputs = inputs, .outputs = outputs, .dropout = dropout, .options = head_options};
  for (const RecipeOption& option : options) config.options[option.name] = option.value;
  return config;
}

}  // namespace milgrad
