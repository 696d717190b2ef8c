#include "milgrad/models/end_to_end/tile_recipes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "milgrad/kernels/error.h"

namespace milgrad {

TileRecipe tile_recipe_named(const std::string& name) {
  for (size_t i = 0; i < kTileRecipeNames.size(); ++i) {
    if (name == kTileRecipeNames[i]) return static_cast<TileRecipe>(i);
  }
  fail<UsageError>("from tiles or slides, --recipe must be one of {}, not '{}'", fmt::join(kTileRecipeNames, ", "),
                   name);
}

TileTraining TileTraining::of(TileRecipe recipe, const std::string& backbone, bool as_published) {
  TileTraining training{.net = {.backbone = {backbone}}};
  if (as_published) {
    training.net.pooling = Pooling::kLinear;
    training.net.raw_pixels = true;
    training.loss.contrast = Contrast::kPairs;
    training.bags = {.within_patient = false, .balanced = false, .augment = false, .redraw_every = 2};
    constexpr double kPublishedRate = 1e-3, kPublishedDecay = 1e-4;
    training.rule = sgd(kPublishedRate, kPublishedDecay);
  }
  if (recipe != TileRecipe::kAttentionContrastive) training.loss.contrast = Contrast::kNone;
  if (recipe == TileRecipe::kTileBaseline) {
    training.net.attention = false;
    // A step keeps its number of tiles, each in a bag of its own.
    training.bags.bags_a_step *= training.bags.bag_size;
    training.bags.bag_size = 1;
  }
  return training;
}

int64_t chunk_within(double budget, const TileNet& net, int64_t tiles, int64_t tile_size) {
  // Weights, gradients, two moments, the best epoch's weights, and the copies that a checkpoint makes.
  constexpr double kBytesAParameter = 10 * sizeof(float);
  const std::string& name = net.config().backbone.name;
  // The activations that the backward pass needs, and the largest gradient, for each pixel of a tile. Rounded up
  // from measurements.
  constexpr double kVgg19Values = 280, kResnet50Values = 360, kResnet18Values = 100;
  double values_a_pixel = kResnet18Values;
  if (name == "vgg19") values_a_pixel = kVgg19Values;
  if (name == "resnet50") values_a_pixel = kResnet50Values;
  const double a_tile = values_a_pixel * tile_size * tile_size * size_of(net.parameters().device().info().storage);
  const double fitting = (budget - kBytesAParameter * net.parameters().trained_size()) / a_tile;
  return static_cast<int64_t>(std::clamp<double>(fitting, 1, tiles));
}

}  // namespace milgrad
