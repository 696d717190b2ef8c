#include "milgrad/models/training/bag_training.h"

#include <algorithm>

#include "milgrad/engine/fused_ops.h"
#include "milgrad/engine/profiler.h"
#include "milgrad/engine/replay.h"
#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

std::vector<BagStep> one_by_one(const std::vector<int>& bags) {
  std::vector<BagStep> steps(bags.size());
  std::ranges::transform(bags, steps.begin(), [](int bag) { return BagStep{bag}; });
  return steps;
}

// Losses add up on the device, and are read once an epoch.
class EpochRunner {
 public:
  EpochRunner(const Parameters& parameters, const BagObjective& objective, BagStore& bags, const UpdateRule& rule,
              uint64_t seed)
      : objective_(objective),
        bags_(bags),
        optimizer_(parameters, rule),
        replayer_(bags.device()),
        seed_(seed),
        total_(Tensor::resident(bags.device(), {1}, bags.device().info().real)) {
    std::vector<int32_t> labels(bags.size());
    for (int bag = 0; bag < bags.size(); ++bag) labels[bag] = bags[bag].label;
    labels_ = Tensor::from_indices(bags.device(), labels);
  }

  double train(const std::vector<BagStep>& steps) {
    const profiler::Span stage("train");
    return mean_over(steps, 0, [&](const BagStep& step, const std::vector<Tensor>& features) {
      Noise noise(seed_, optimizer_.clock());
      Tensor loss = objective_.loss(step, features, noise);
      backward(loss);
      optimizer_.step();
      return loss;
    });
  }

  double validate(const std::vector<BagStep>& steps) {
    const profiler::Span stage("validate");
    const GradMode off(false);
    return mean_over(steps, bags_.size(), [&](const BagStep& step, const std::vector<Tensor>& features) {
      return cross_entropy(objective_.logits(features[0]), labels_.view(step[0], {1}));
    });
  }

 private:
  template <class Work>
  double mean_over(const std::vector<BagStep>& steps, int64_t first_key, const Work& work) {
    total_.fill(0);
    for (size_t i = 0; i < steps.size(); ++i) {
      const BagStep& step = steps[i];
      const int next_step = i + 1 < steps.size() ? steps[i + 1].at(0) : -1;
      std::vector<Tensor> features(step.size());
      for (size_t j = 0; j < step.size(); ++j)
        features[j] = bags_.features(step[j], j + 1 < step.size() ? step[j + 1] : next_step);
      const auto run = [&] { total_.copy_from(work(step, features), true); };
      step.size() == 1 && bags_.resident(step[0]) ? replayer_.run(first_key + step[0], run) : run();
    }
    return total_.item() / static_cast<double>(steps.size());
  }

  const BagObjective& objective_;
  BagStore& bags_;
  Optimizer optimizer_;
  Replayer replayer_;
  uint64_t seed_;
  Tensor total_, labels_;
};

}  // namespace

std::vector<EpochRecord> fit(const Parameters& parameters, const BagObjective& objective, BagStore& bags,
                             const std::vector<int>& validation, const FitOptions& options, int phase) {
  Random random = Random(options.seed).fork(phase);
  EpochRunner runner(parameters, objective, bags, options.rule, random.bits());
  const std::vector<BagStep> validation_steps = one_by_one(validation);

  std::vector<EpochRecord> history;
  std::vector<Tensor> best_weights;
  EpochRecord best{.validation_loss = INFINITY};
  for (int epoch = 1; epoch <= options.epochs && epoch <= best.epoch + options.patience; ++epoch) {
    EpochRecord record{phase, epoch, runner.train(objective.plan(epoch - 1, random)), NAN, true};
    if (!validation.empty()) record.validation_loss = runner.validate(validation_steps);
    require(std::isfinite(record.training_loss) && (validation.empty() || std::isfinite(record.validation_loss)),
            "the loss stopped being finite in epoch {}: try a lower learning rate", epoch);
    require(epoch > 1 || record.training_loss != 0,
            "the loss was zero at every step of the first epoch, so it trains nothing");
    record.best = validation.empty() || record.validation_loss < best.validation_loss;
    if (record.best) best = record;
    if (record.best && !validation.empty()) parameters.snapshot(best_weights);
    history.push_back(record);
    if (options.on_epoch) options.on_epoch(record);
  }
  if (!best_weights.empty()) parameters.restore(best_weights);
  return history;
}

std::vector<BagStep> shuffled_steps(const BagStore& bags, std::vector<int> training, bool balanced, Random& random) {
  require(!training.empty(), "there are no bags to train on");
  if (balanced) {
    std::map<int32_t, std::vector<int>> by_class;
    for (const int bag : training) by_class[bags[bag].label].push_back(bag);
    for (int& bag : training) {
      const std::vector<int>& members = std::next(by_class.begin(), random.below(std::ssize(by_class)))->second;
      bag = members[random.below(std::ssize(members))];
    }
  }
  random.shuffle(training);
  return one_by_one(training);
}

}  // namespace milgrad
