#pragma once

#include "milgrad/engine/noise.h"
#include "milgrad/engine/optimizer.h"
#include "milgrad/models/training/batch.h"

// The training loop of every model that reads feature bags.
namespace milgrad {

using BagStep = std::vector<int>;  // The bags of one step.

// What a recipe tells the loop. On a GPU, a step of one bag is replayed as a graph, so `loss` and `logits` must do the
// same ops whenever they get the same bag, and may neither upload nor read values.
struct BagObjective {
  std::function<std::vector<BagStep>(int epoch, Random& random)> plan;
  std::function<Tensor(const BagStep& step, const std::vector<Tensor>& features, Noise& noise)> loss;
  std::function<Tensor(const Tensor& features)> logits;  // [1, outputs] of one bag, for validation
  // From all validation bags and their logits; lower is better. By default, the cross-entropy.
  std::function<double(const Batch& bags, const Tensor& logits)> score;
};

struct EpochRecord {
  int phase, epoch;                       // From 1.
  double training_loss, validation_loss;  // The second is NaN without validation bags.
  bool best;
};
using History = std::vector<EpochRecord>;

struct FitOptions {
  UpdateRule rule = adam(2e-4, 1e-5);
  int epochs = 70;
  int patience = 20;
  uint64_t seed = 1;
  std::function<void(const EpochRecord&)> on_epoch;  // It may throw to stop the run.
};

// Trains until the validation score has not improved for `patience` epochs, and leaves the best weights
// in `parameters`. With no validation bags it keeps the last.
History fit(const Parameters& parameters, const BagObjective& objective, BagStore& bags,
            const std::vector<int>& validation, const FitOptions& options, int phase = 1);

// One step for each bag in a random order or, if `balanced`, as many steps with every class equally likely.
std::vector<BagStep> shuffled_steps(const BagStore& bags, std::vector<int> training, bool balanced, Random& random);

}  // namespace milgrad
