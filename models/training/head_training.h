#pragma once

#include "milgrad/models/heads/network.h"
#include "milgrad/models/targets/classes.h"
#include "milgrad/models/training/recipe.h"

// Joins a head, a target and a recipe in the training loop.
namespace milgrad {

// The training of one fold's network.
struct Training {
  const Recipe& recipe;
  const Network& network;
  const Target& target;
  BagStore& bags;
  std::vector<int> training, validation;  // Only the annotations of the first are read.

  bool balanced = false;       // Draw every class equally often.
  double annotated_share = 1;  // Of the annotated training bags, how many give their tile labels.
  CustomLosses losses;
  // Told after each epoch how much is done, at least. It may throw to stop the run.
  std::function<void(double share)> progress;

  // Its batches have the target's columns.
  BatchMaker batch_maker() const { return BatchMaker(bags, target.columns(bags, training)); }
};

// One call of the training loop, with a new optimiser.
struct Phase {
  int number = 1;
  double first_share = 0, last_share = 1;  // Its part of the fold's progress.
};

// Trains the network as the recipe says, and leaves it with its best weights.
History train(const Training& training);

// What train() does for a recipe that has no `train` of its own.
History train_on_recipe_loss(const Training& training);

// For a trained network that gives a single prediction.
OutputScale output_scale(const Training& training);

// The recipe's loss, or else the target's, plus the head's own.
Tensor recipe_loss(const Training& training, const Batch& batch, const HeadOutput& output);

// For a recipe's own `train`. Trains on `bags` in shuffled batches.
using StepLoss = std::function<Tensor(const Batch& batch, const HeadOutput& output, Noise& noise)>;
History train_in_batches(const Training& training, const std::vector<int>& bags, const StepLoss& loss,
                         const Phase& phase = {});
// The same for steps of any kind. It adds validation to the objective.
History train_phase(const Training& training, BagObjective objective, const Phase& phase = {});

}  // namespace milgrad
