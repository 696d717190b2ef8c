#include "milgrad/models/heads/clam_recipes.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/models/heads/clam_losses.h"
#include "milgrad/models/training/head_training.h"

namespace milgrad {
namespace {

ClamLosses losses_for(const Training& training) {
  const HeadConfig& config = training.network.config();
  return {training.network,
          {.ranked = static_cast<int64_t>(config.option("ranked-tiles")),
           .sampled = static_cast<int64_t>(config.option("sampled-tiles")),
           .subtyping = config.option("subtyping") != 0,
           .custom = training.losses}};
}

// The mean over a batch of a loss that takes one bag.
Tensor mean_over_bags(const Batch& batch, const HeadOutput& output,
                      const std::function<Tensor(const HeadOutput& slide, int bag)>& loss) {
  const int64_t count = batch.bags.count();
  if (count == 1) return loss(output, batch.members[0]);
  std::vector<Tensor> losses;
  for (int64_t i = 0; i < count; ++i) {
    const auto tiles_of = [&](const Tensor& all) { return slice(all, 0, batch.bags.first(i), batch.bags.size(i)); };
    const HeadOutput slide{.logits = slice(output.logits, 0, i, 1),
                           .attention = tiles_of(output.attention),
                           .hidden = tiles_of(output.hidden)};
    losses.push_back(reshape(loss(slide, batch.members[i]), {1}));
  }
  return mean(concat(losses, 0));
}

// Lu et al. 2021.
History train_clam(const Training& training) {
  if (!training.target.has_classes()) return train_on_recipe_loss(training);  // The instance loss needs a class.
  const ClamLosses losses = losses_for(training);
  return train_in_batches(training, training.training, [&](const Batch& batch, const HeadOutput& output, Noise&) {
    return mean_over_bags(
        batch, output, [&](const HeadOutput& slide, int bag) { return losses.clam(slide, training.bags[bag].label); });
  });
}

// A seeded choice, in which a larger share holds every smaller one.
std::vector<int> share_of(std::vector<int> bags, double share, Random random) {
  random.shuffle(bags);
  const int64_t rounded = std::llround(share * static_cast<double>(bags.size()));
  const int64_t least = share > 0 ? 1 : 0;
  bags.resize(std::min(std::max(rounded, least), std::ssize(bags)));
  return bags;
}

// The training bags as mixed supervision sees them.
struct MixedBags {
  // Each choice has its own stream of the seed.
  static constexpr uint64_t kAnnotatedStream = 10;
  static constexpr uint64_t kNormalStream = 11;

  std::vector<int> tumor, normal;
  std::vector<int> annotated;     // The tumour bags that give their tile labels.
  std::vector<TileTruth> truths;  // By bag.

  explicit MixedBags(const Training& training) : truths(training.bags.size()) {
    const BagStore& bags = training.bags;
    const int64_t classes = training.network.config().outputs;
    require(classes == 2, "mixed supervision needs two classes, tumour and normal, not {}", classes);
    for (const int bag : training.training) {
      if (bags[bag].label != kTumorClass) {
        normal.push_back(bag);
        continue;
      }
      tumor.push_back(bag);
      if (!bags[bag].tumor_tiles.empty()) annotated.push_back(bag);
    }
    require(!tumor.empty() && !normal.empty(), "mixed supervision needs both tumour and normal slides to train on");
    annotated = share_of(annotated, training.annotated_share, Random(training.recipe.fit.seed).fork(kAnnotatedStream));
    for (const int bag : annotated) truths[bag] = TileTruth::of(bags.device(), bags[bag]);
  }
};

// Tourniaire et al. 2021: first on the annotated slides and a like share of the normal ones, and then on all.
History train_mixed(const Training& training) {
  constexpr double kFirstSlideWeight = 0.5;
  constexpr double kSecondSlideWeight = 0.7;
  const ClamLosses losses = losses_for(training);
  const MixedBags bags(training);
  const auto loss_with = [&](const std::vector<TileTruth>& truths, double slide_weight) -> StepLoss {
    return [&, slide_weight](const Batch& batch, const HeadOutput& output, Noise& noise) {
      return mean_over_bags(batch, output, [&](const HeadOutput& slide, int bag) {
        return losses.mixed(slide, training.bags[bag].label, truths[bag], slide_weight, noise);
      });
    };
  };
  const bool has_first = !bags.annotated.empty();
  const bool has_second = training.network.config().option("phase-one-only") == 0;
  require(has_first || has_second, "phase 1 needs an annotated tumour slide to train on");
  const double first_share = has_first ? 1.0 / (has_second ? 2 : 1) : 0;

  History history;
  if (has_first) {
    const Random random = Random(training.recipe.fit.seed).fork(MixedBags::kNormalStream);
    std::vector<int> slides = share_of(bags.normal, training.annotated_share, random);
    slides.insert(slides.end(), bags.annotated.begin(), bags.annotated.end());
    history = train_in_batches(training, slides, loss_with(bags.truths, kFirstSlideWeight),
                               {.number = 1, .last_share = first_share});
  }
  if (has_second) {
    const std::vector<TileTruth> none(bags.truths.size());
    const History second = train_in_batches(training, training.training, loss_with(none, kSecondSlideWeight),
                                            {.number = 2, .first_share = first_share});
    history.insert(history.end(), second.begin(), second.end());
  }
  return history;
}

// Tourniaire et al. 2023. A step has a tumour slide and a normal one. In epoch e, from 0, an annotated slide is drawn
// max(1, W · γᵉ) times as often as another tumour slide.
History train_ms_clam(const Training& training) {
  constexpr double kFirstWeight = 90;  // W
  constexpr double kDecay = 0.9;       // γ
  const ClamLosses losses = losses_for(training);
  MixedBags bags(training);

  BagObjective objective;
  objective.plan = [&](int epoch, Random& random) {
    const double annotated_weight = std::max(1.0, kFirstWeight * std::pow(kDecay, epoch));
    std::vector<double> running_weights;
    double total = 0;
    for (const int bag : bags.tumor) {
      total += bags.truths[bag].tumor ? annotated_weight : 1;
      running_weights.push_back(total);
    }
    random.shuffle(bags.normal);
    std::vector<BagStep> steps((training.training.size() + 1) / 2);
    for (size_t i = 0; i < steps.size(); ++i) {
      const auto drawn = std::ranges::lower_bound(running_weights, random.uniform() * total);
      steps[i] = {bags.tumor[drawn - running_weights.begin()], bags.normal[i % bags.normal.size()]};
    }
    return steps;
  };
  objective.loss = [&](const BagStep& step, const std::vector<Tensor>& features, Noise& noise) {
    const HeadOutput tumor = training.network.forward(features[0], noise);
    const HeadOutput normal = training.network.forward(features[1], noise);
    return losses.ms_clam(tumor, bags.truths[step[0]], normal, noise);
  };
  return train_phase(training, objective);
}

// What the five recipes share.
Recipe clam_family(const std::string& name) {
  constexpr double kMostTiles = 65536;
  // The paper on mixed supervision prints this, where its authors' later code has Adam's usual 0.999.
  constexpr double kPublishedBeta2 = 0.99;
  using enum RecipeOption::Kind;
  Recipe recipe{.name = name, .head = Clam::kName};
  recipe.options = {
      {"ranked-tiles", 8, "B: tiles taken from each end of the attention ranking", kWhole, 1, kMostTiles},
      {"sampled-tiles", 1024, "K: the most tiles drawn from each side of an annotation", kWhole, 1, kMostTiles},
      {"big", 0, "384 attention units instead of 256", kFlag},
      {"subtyping", 0, "Classes exclude one another within a slide", kFlag},
      {"phase-one-only", 0, "Stop clam-mixed after its first phase", kFlag}};
  recipe.published_rule = recipe.fit.rule;
  recipe.published_rule->beta2 = kPublishedBeta2;
  return recipe;
}

void forbid(Recipe& recipe, const std::string& flag) {
  std::ranges::find(recipe.options, flag, &RecipeOption::name)->most = 0;
}

}  // namespace

std::vector<Recipe> clam_recipes() {
  Recipe single = clam_family("clam-sb");
  single.train = train_clam;

  Recipe multiple = clam_family("clam-mb");
  multiple.head_options["multi-branch"] = 1;
  multiple.train = train_clam;

  Recipe abmil = clam_family("abmil");  // Ilse et al. 2018: the same network, with the slide's loss alone.

  Recipe mixed = clam_family("clam-mixed");
  mixed.head_options["multi-branch"] = 1;
  mixed.train = train_mixed;
  mixed.reads_annotations = true;

  Recipe ms_clam = clam_family("ms-clam");
  ms_clam.fit.epochs = 90;
  ms_clam.published_rule.reset();
  ms_clam.train = train_ms_clam;
  ms_clam.takes_any_batch = false;
  ms_clam.reads_annotations = true;

  for (Recipe* recipe : {&single, &multiple, &abmil, &ms_clam}) forbid(*recipe, "phase-one-only");
  for (Recipe* recipe : {&mixed, &ms_clam}) forbid(*recipe, "subtyping");
  return {single, multiple, abmil, mixed, ms_clam};
}

}  // namespace milgrad
