#include "milgrad/models/training/head_training.h"

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

// A last batch of one bag joins the one before, since a loss may compare bags.
std::vector<BagStep> in_batches(const std::vector<BagStep>& singles, int size) {
  std::vector<BagStep> steps;
  for (size_t i = 0; i < singles.size(); ++i) {
    const bool is_left_over = size > 1 && i > 0 && i + 1 == singles.size();
    if (i % size == 0 && !is_left_over) steps.emplace_back();
    steps.back().push_back(singles[i][0]);
  }
  return steps;
}

}  // namespace

History train(const Training& training) {
  return training.recipe.train ? training.recipe.train(training) : train_on_recipe_loss(training);
}

History train_on_recipe_loss(const Training& training) {
  const StepLoss loss = [&](const Batch& batch, const HeadOutput& output, Noise& /*noise*/) {
    return recipe_loss(training, batch, output);
  };
  return train_in_batches(training, training.training, loss);
}

OutputScale output_scale(const Training& training) {
  const GradMode off(false);
  return training.target.scale(training.bags, training.training, [&](int bag) {
    Noise none;
    const Tensor logits = training.network.forward(training.bags.features(bag), none).logits;
    return training.target.link({.predictions = logits.values()}, {}).predictions[0];
  });
}

Tensor recipe_loss(const Training& training, const Batch& batch, const HeadOutput& output) {
  Tensor loss;
  if (training.recipe.loss) {
    Batch with_options = batch;
    with_options.options = training.network.config().options;
    loss = training.recipe.loss(with_options, output);
    require(loss && loss.size() == 1, "the loss of the recipe {} must be one value", training.recipe.name);
  } else if (training.losses.slide_loss) {
    loss = training.losses.slide_loss(output.logits, batch.labels);
  } else {
    loss = training.target.loss(output.logits, batch);
  }
  const Tensor own = training.network.head().own_loss(batch, output);
  if (!own) return loss;
  require(own.size() == 1, "own_loss() of the head '{}' must give one value", training.recipe.head);
  return loss + own;
}

History train_in_batches(const Training& training, const std::vector<int>& bags, const StepLoss& loss,
                         const Phase& phase) {
  const BatchMaker make_batch = training.batch_maker();
  BagObjective objective;
  objective.plan = [&](int /*epoch*/, Random& random) {
    return in_batches(shuffled_steps(training.bags, bags, training.balanced, random), training.recipe.batch);
  };
  objective.loss = [&](const BagStep& step, const std::vector<Tensor>& features, Noise& noise) {
    const Batch batch = make_batch(step, features);
    return loss(batch, training.network.forward(batch.features, batch.bags, noise), noise);
  };
  return train_phase(training, objective, phase);
}

History train_phase(const Training& training, BagObjective objective, const Phase& phase) {
  const Recipe& recipe = training.recipe;
  objective.logits = [&](const Tensor& features) {
    Noise none;
    return training.network.forward(features, none).logits;
  };
  const BatchMaker make_batch = training.batch_maker();
  objective.score = [&](const Batch& bags, const Tensor& logits) {
    const Batch held_out = make_batch(bags.members, {});  // With the target's columns.
    return recipe.validation ? recipe.validation(held_out, logits) : training.target.loss(logits, held_out).item();
  };
  FitOptions options = recipe.fit;
  options.on_epoch = [&](const EpochRecord& record) {
    if (recipe.fit.on_epoch) recipe.fit.on_epoch(record);
    const double of_phase = (record.epoch - 0.5) / options.epochs;  // Under 1, which would mean that all has ended.
    if (training.progress) training.progress(std::lerp(phase.first_share, phase.last_share, of_phase));
  };
  return fit(training.network.parameters(), objective, training.bags, training.validation, options, phase.number);
}

}  // namespace milgrad
