#include "milgrad/models/registry.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "milgrad/kernels/error.h"
#include "milgrad/models/heads/clam.h"
#include "milgrad/models/heads/clam_recipes.h"

namespace milgrad {
namespace {

struct Registry {
  std::map<std::string, HeadMaker> heads;
  std::vector<Recipe> recipes;
  size_t built_in_recipes;

  Registry() : recipes(clam_recipes()), built_in_recipes(recipes.size()) {
    heads[Clam::kName] = [](Parameters& parameters, const HeadConfig& config) {
      return std::make_unique<Clam>(parameters, config);
    };
  }
};

Registry& registry() {
  static Registry known;
  return known;
}

}  // namespace

void register_head(const std::string& name, HeadMaker make) {
  require(!name.empty() && !is_registered_head(name), "register_head: the name '{}' is empty or taken", name);
  registry().heads[name] = std::move(make);
}

void register_recipe(Recipe recipe) {
  require(!recipe.name.empty() && find_recipe(recipe.name) == nullptr,
          "register_recipe: the name '{}' is empty or taken", recipe.name);
  require(is_registered_head(recipe.head), "register_recipe: `head` is '{}', and no head has that name", recipe.head);
  for (const RecipeOption& option : recipe.options) {
    require(option.kind != RecipeOption::Kind::kWhole || option.value == std::round(option.value),
            "register_recipe: the option '{}' is not a whole number, so give it `.kind = RecipeOption::Kind::kReal`",
            option.name);
  }
  registry().recipes.push_back(std::move(recipe));
}

std::unique_ptr<Head> make_head(Parameters& parameters, const HeadConfig& config) {
  require(is_registered_head(config.name), "no head is registered as '{}'", config.name);
  return registry().heads.at(config.name)(parameters, config);
}

bool is_registered_head(const std::string& name) { return registry().heads.contains(name); }

const std::vector<Recipe>& recipes() { return registry().recipes; }

const Recipe* find_recipe(const std::string& name) {
  const auto found = std::ranges::find(recipes(), name, &Recipe::name);
  return found == recipes().end() ? nullptr : &*found;
}

Recipe recipe_named(const std::string& name) {
  if (const Recipe* recipe = find_recipe(name)) return *recipe;
  std::vector<std::string> names;
  for (const Recipe& recipe : recipes()) names.push_back(recipe.name);
  fail<UsageError>("with --features, --recipe must be one of {}, not '{}'", fmt::join(names, ", "), name);
}

bool is_built_in(const Recipe& recipe) {
  const auto built_in = std::span(recipes()).first(registry().built_in_recipes);
  return std::ranges::find(built_in, recipe.name, &Recipe::name) != built_in.end();
}

std::string default_recipe(bool annotated, const Numbers& options) {
  const auto phase_one_only = options.find("phase-one-only");
  if (phase_one_only != options.end() && phase_one_only->second != 0) return "clam-mixed";
  return annotated ? "ms-clam" : "clam-sb";
}

}  // namespace milgrad
