#pragma once

#include "milgrad/models/training/recipe.h"

// The heads and recipes that this program knows by name. Register your own at the start of main(), before any thread
// uses them.
namespace milgrad {

using HeadMaker = std::function<std::unique_ptr<Head>(Parameters&, const HeadConfig&)>;

// These fail if the name is taken.
void register_head(const std::string& name, HeadMaker make);
void register_recipe(Recipe recipe);

// Registers a head under the recipe's name, and the recipe that trains it.
template <class YourHead>
void register_head(Recipe recipe) {
  recipe.head = recipe.name;
  register_head(recipe.name, [](Parameters& parameters, const HeadConfig& config) {
    return std::make_unique<YourHead>(parameters, config);
  });
  register_recipe(std::move(recipe));
}

std::unique_ptr<Head> make_head(Parameters& parameters, const HeadConfig& config);
bool is_registered_head(const std::string& name);

// The built-in ones first.
const std::vector<Recipe>& recipes();
// Null if there is none of that name.
const Recipe* find_recipe(const std::string& name);
// Throws a UsageError that lists the names, if there is none.
Recipe recipe_named(const std::string& name);
bool is_built_in(const Recipe& recipe);

// The recipe for a user who names none, but may have given annotations and options.
std::string default_recipe(bool annotated, const Numbers& options = {});

}  // namespace milgrad
