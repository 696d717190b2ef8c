#include "milgrad/models/heads/clam_recipes.h"

#include <algorithm>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

// A seeded choice, in which a larger share holds every smaller one.
std::vector<int> share_of(std::vector<int> bags, double share, Random random) {
  random.shuffle(bags);
  const int64_t count = std::llround(share * static_cast<double>(bags.size()));
  bags.resize(std::min<int64_t>(std::max<int64_t>(count, share > 0 ? 1 : 0), std::ssize(bags)));
  return bags;
}

class ClamTrainer {
 public:
  ClamTrainer(const Clam& model, const ClamTraining& options, BagStore& bags, const std::vector<int>& training,
              const std::vector<int>& validation)
      : model_(model),
        options_(options),
        losses_(model, options.losses),
        bags_(bags),
        training_(training),
        validation_(validation),
        truths_(bags.size()) {
    if (!options.reads_annotations()) return;
    require(model.config().classes == 2, "mixed supervision needs two classes, tumour and normal, not {}",
            model.config().classes);
    for (const int bag : training) (bags[bag].label == options.losses.tumor ? tumor_ : normal_).push_back(bag);
    require(!tumor_.empty() && !normal_.empty(), "mixed supervision needs both tumour and normal slides to train on");
    std::ranges::copy_if(tumor_, std::back_inserter(annotated_),
                         [&](int bag) { return !bags[bag].tumor_tiles.empty(); });
    annotated_ = share_of(annotated_, options.annotated_share, Random(options.fit.seed).fork(10));
    for (const int bag : annotated_) truths_[bag] = TileTruth::of(bags.device(), bags[bag]);
  }

  std::vector<EpochRecord> run() {
    switch (options_.recipe) {
      case ClamRecipe::kAbmil:
        return fit_each(training_, 1, [&](const ClamOutput& slide, int bag, Noise&) {
          return losses_.abmil(slide, bags_[bag].label);
        });
      case ClamRecipe::kClamMixed: return run_mixed();
      case ClamRecipe::kMsClam: return run_ms_clam();
      default:
        return fit_each(training_, 1, [&](const ClamOutput& slide, int bag, Noise&) {
          return losses_.clam(slide, bags_[bag].label);
        });
    }
  }

 private:
  std::vector<EpochRecord> run_mixed() {
    std::vector<EpochRecord> history;
    if (!annotated_.empty()) {
      std::vector<int> slides = share_of(normal_, options_.annotated_share, Random(options_.fit.seed).fork(11));
      slides.insert(slides.end(), annotated_.begin(), annotated_.end());
      history = fit_each(slides, 1, [&](const ClamOutput& slide, int bag, Noise& noise) {
        return losses_.mixed(slide, bags_[bag].label, truths_[bag], 0.5, noise);
      });
    }
    if (!options_.phase_two) {
      require(!annotated_.empty(), "phase 1 needs an annotated tumour slide to train on");
      return history;
    }
    const auto second = fit_each(training_, 2, [&](const ClamOutput& slide, int bag, Noise& noise) {
      return losses_.mixed(slide, bags_[bag].label, {}, 0.7, noise);
    });
    history.insert(history.end(), second.begin(), second.end());
    return history;
  }

  // A step has a tumour slide and a normal one. Annotated slides are drawn far more often at first.
  std::vector<EpochRecord> run_ms_clam() {
    const auto plan = [&](int epoch, Random& random) {
      std::vector<double> reach;
      reach.reserve(tumor_.size());
      for (double total = 0; const int bag : tumor_) {
        reach.push_back(total += truths_[bag].tumor ? std::max(1.0, 90 * std::pow(0.9, epoch)) : 1);
      }
      random.shuffle(normal_);
      std::vector<BagStep> steps((training_.size() + 1) / 2);
      for (size_t i = 0; i < steps.size(); ++i) {
        const auto drawn = std::ranges::lower_bound(reach, random.uniform() * reach.back());
        steps[i] = {tumor_[drawn - reach.begin()], normal_[i % normal_.size()]};
      }
      return steps;
    };
    const auto loss = [&](const BagStep& step, const std::vector<Tensor>& features, Noise& noise) {
      const ClamOutput tumor = model_.forward(features[0], noise), normal = model_.forward(features[1], noise);
      return losses_.ms_clam(tumor, truths_[step[0]], normal, noise);
    };
    return fit_with({plan, loss}, 1);
  }

  // One slide a step.
  std::vector<EpochRecord> fit_each(const std::vector<int>& slides, int phase,
                                    const std::function<Tensor(const ClamOutput&, int, Noise&)>& loss) {
    return fit_with({[&](int, Random& random) { return shuffled_steps(bags_, slides, options_.balanced, random); },
                     [&](const BagStep& step, const std::vector<Tensor>& features, Noise& noise) {
                       return loss(model_.forward(features[0], noise), step[0], noise);
                     }},
                    phase);
  }

  std::vector<EpochRecord> fit_with(BagObjective objective, int phase) {
    objective.logits = [&](const Tensor& features) {
      Noise none;
      return model_.forward(features, none).logits;
    };
    return fit(model_.parameters(), objective, bags_, validation_, options_.fit, phase);
  }

  const Clam& model_;
  const ClamTraining& options_;
  ClamLosses losses_;
  BagStore& bags_;
  const std::vector<int>&training_, &validation_;
  std::vector<int> tumor_, normal_, annotated_;
  std::vector<TileTruth> truths_;
};

}  // namespace

ClamTraining ClamTraining::of(ClamRecipe recipe, bool as_published) {
  ClamTraining training{recipe};
  if (recipe == ClamRecipe::kMsClam) training.fit.epochs = 90;
  if (as_published && recipe != ClamRecipe::kMsClam) training.fit.rule.beta2 = 0.99;
  return training;
}

std::vector<EpochRecord> train(const Clam& model, const ClamTraining& options, BagStore& bags,
                               const std::vector<int>& training, const std::vector<int>& validation) {
  return ClamTrainer(model, options, bags, training, validation).run();
}

}  // namespace milgrad
