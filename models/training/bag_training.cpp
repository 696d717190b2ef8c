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

UpdateRule scheduled_rule(const FitOptions& options, int64_t steps_an_epoch) {
  const int64_t steps = steps_an_epoch * options.epochs;
  UpdateRule rule = options.rule;
  if (options.warmup_share > 0)
    rule.warmup_steps = static_cast<int64_t>(options.warmup_share * static_cast<double>(steps));
  if (options.cosine) rule.cosine_steps = steps;
  return rule;
}

// Losses and logits gather on the device, and are read once an epoch.
class EpochRunner {
 public:
  EpochRunner(const Parameters& parameters, const BagObjective& objective, BagStore& bags, const UpdateRule& rule,
              uint64_t seed)
      : objective_(objective),
        bags_(bags),
        optimizer_(parameters, rule),
        replayer_(bags.device()),
        seed_(seed),
        total_(Tensor::resident(bags.device(), {1}, bags.device().info().real)) {}

  double train(const std::vector<BagStep>& steps) {
    const profiler::Span stage("train");
    total_.fill(0);
    run_steps(steps, /*first_key=*/0, [&](size_t step, const std::vector<Tensor>& features) {
      Noise noise(seed_, optimizer_.clock());
      const Tensor loss = objective_.loss(steps[step], features, noise);
      backward(loss);
      optimizer_.step();
      total_.add_from(loss);
    });
    return total_.item() / static_cast<double>(steps.size());
  }

  // The bags must be the same in every epoch.
  double validate(const Batch& validation) {
    const profiler::Span stage("validate");
    const GradMode off(false);
    const int64_t count = std::ssize(validation.members);
    run_steps(one_by_one(validation.members), /*first_key=*/bags_.size(),
              [&](size_t row, const std::vector<Tensor>& features) {
                const Tensor logits = objective_.logits(features[0]);
                const int64_t outputs = logits.size();
                if (!logits_) logits_ = Tensor::resident(bags_.device(), {count, outputs}, bags_.device().info().real);
                logits_.view(static_cast<int64_t>(row) * outputs, {1, outputs}).copy_from(logits);
              });
    return objective_.score ? objective_.score(validation, logits_) : cross_entropy(logits_, validation.labels).item();
  }

 private:
  // A step of one bag that stays on the device is replayed, under the key `first_key` + that bag.
  template <class Work>
  void run_steps(const std::vector<BagStep>& steps, int64_t first_key, const Work& work) {
    for (size_t i = 0; i < steps.size(); ++i) {
      const BagStep& step = steps[i];
      const int next_step = i + 1 < steps.size() ? steps[i + 1].at(0) : -1;
      std::vector<Tensor> features(step.size());
      for (size_t j = 0; j < step.size(); ++j)
        features[j] = bags_.features(step[j], j + 1 < step.size() ? step[j + 1] : next_step);
      if (step.size() == 1 && bags_.resident(step[0])) {
        replayer_.run(first_key + step[0], [&] { work(i, features); });
      } else {
        work(i, features);
      }
    }
  }

  const BagObjective& objective_;
  BagStore& bags_;
  Optimizer optimizer_;
  Replayer replayer_;
  uint64_t seed_;
  Tensor total_, logits_;
};

}  // namespace

History fit(const Parameters& parameters, const BagObjective& objective, BagStore& bags,
            const std::vector<int>& validation, const FitOptions& options, int phase) {
  Random random = Random(options.seed).fork(phase);
  const uint64_t noise_seed = random.bits();
  std::vector<BagStep> steps = objective.plan(0, random);
  EpochRunner runner(parameters, objective, bags, scheduled_rule(options, std::ssize(steps)), noise_seed);
  std::optional<Batch> held_out;
  if (!validation.empty()) held_out = BatchMaker(bags)(validation, {});

  History history;
  std::vector<Tensor> best_weights;
  EpochRecord best{.validation_loss = INFINITY};
  for (int epoch = 1; epoch <= options.epochs && epoch <= best.epoch + options.patience; ++epoch) {
    EpochRecord record{.phase = phase, .epoch = epoch, .validation_loss = NAN};
    if (epoch > 1) steps = objective.plan(epoch - 1, random);
    record.training_loss = runner.train(steps);
    if (held_out) record.validation_loss = runner.validate(*held_out);
    require(std::isfinite(record.training_loss), "the loss stopped being finite in epoch {}: try a lower learning rate",
            epoch);
    require(!held_out || std::isfinite(record.validation_loss),
            "the validation score is not finite in epoch {}: it is undefined on these bags, or the learning rate is "
            "too high",
            epoch);
    require(epoch > 1 || record.training_loss != 0,
            "the loss was zero at every step of the first epoch, so it trains nothing");
    record.best = !held_out || record.validation_loss < best.validation_loss;
    if (record.best) best = record;
    if (record.best && held_out) parameters.snapshot(best_weights);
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
