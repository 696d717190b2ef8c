#pragma once

#include "milgrad/models/training/recipe.h"

namespace milgrad {

// clam-sb, clam-mb, abmil, clam-mixed and ms-clam.
std::vector<Recipe> clam_recipes();

}  // namespace milgrad
