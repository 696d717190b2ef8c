#include <numeric>

#include "milgrad/models/heads/clam_recipes.h"
#include "milgrad/models/stored.h"
#include "milgrad/tests/support/bags.h"
#include "milgrad/tests/support/devices.h"
#include "milgrad/tests/support/files.h"

namespace milgrad {
namespace {

ClamConfig small_clam(int64_t classes, bool multi_branch) { return {16, classes, multi_branch, 32, 16}; }

TEST(Clam, AttentionLossesHaveTheirWorkedValues) {
  const Device device = Device::reference();
  const Tensor scores = log(tensor_of(device, {4, 1}, {0.5, 0.3, 0.1, 0.1}));
  EXPECT_NEAR(normal_attention_loss(scores).item(), -0.842738, 1e-6);
  EXPECT_NEAR(tumor_attention_loss(scores, indices_of(device, {0, 1})).item(), -1.621090, 1e-6);
  EXPECT_NEAR(tumor_attention_loss(scores, indices_of(device, {1})).item(), 0.4, 1e-12);
  EXPECT_EQ(normal_attention_loss(tensor_of(device, {1, 1}, {3})).item(), 0);
}

// The mean smooth SVM loss of some tiles under one head, from that head's probabilities.
double svm_of(const BagScores& scores, int head, const std::vector<std::pair<int, int>>& tiles_and_labels) {
  double total = 0;
  for (const auto& [tile, label] : tiles_and_labels) {
    const double p = scores.tile_probability[2 * tile + head];
    total += std::log(1 + M_E * (label == 1 ? (1 - p) / p : p / (1 - p)));
  }
  return total / static_cast<double>(tiles_and_labels.size());
}

TEST(Clam, EachLossLabelsTheTilesThatItsPaperSays) {
  const Device device = Device::reference();
  const Clam model(device, small_clam(2, true), 1);
  const Tensor features = random_tensor(device, {5, 16}, 1);
  Noise none;
  const ClamOutput slide = model.forward(features, none);
  const BagScores scores = model.score(features);
  const auto ranking = [&](int branch) {
    std::vector<int> tiles = range(0, 5);
    std::ranges::sort(tiles, std::greater(), [&](int tile) { return scores.attention[2 * tile + branch]; });
    return tiles;
  };
  const std::vector<int> by_normal = ranking(0), by_tumor = ranking(1);
  const double normal = -std::log(scores.probabilities[0]), tumor = -std::log(scores.probabilities[1]);
  const double own = svm_of(scores, 0, {{by_normal[0], 1}, {by_normal[1], 1}, {by_normal[3], 0}, {by_normal[4], 0}});
  const double denied = svm_of(scores, 1, {{by_tumor[0], 0}, {by_tumor[1], 0}});
  const ClamLosses losses(model, {});
  EXPECT_NEAR(losses.clam(slide, 0).item(), 0.7 * normal + 0.3 * own, 1e-6);
  EXPECT_NEAR(ClamLosses(model, {.subtyping = true}).clam(slide, 0).item(), 0.7 * normal + 0.15 * (own + denied), 1e-6);
  EXPECT_NEAR(losses.mixed(slide, 0, {}, 0.7, none).item(), 0.7 * normal + 0.3 * denied, 1e-6);
  EXPECT_NEAR(losses.mixed(slide, 1, TileTruth::of(device, {1, 5, {1, 4}}), 0.5, none).item(),
              0.5 * tumor + 0.5 * svm_of(scores, 1, {{0, 0}, {1, 1}, {2, 0}, {3, 0}, {4, 1}}), 1e-6);
}

TEST(Clam, ALargeBagScoredInPartsEqualsTheWhole) {
  const Device device = Device::reference();
  const Tensor features =
      concat({random_tensor(device, {16'000, 16}, 1), 5 * random_tensor(device, {1'001, 16}, 2)}, 0);
  for (const bool multi_branch : {false, true}) {
    const Clam model(device, small_clam(3, multi_branch), 1);
    Noise none;
    const std::vector<double> logits = model.forward(features, none).logits.values();
    const BagScores scores = model.score(features);
    ASSERT_EQ(scores.evidence.size(), 3 * 17'001);
    for (int c = 0; c < 3; ++c) {
      double evidence = 0;  // A new model has no bias.
      for (size_t i = c; i < scores.evidence.size(); i += 3) evidence += scores.evidence[i];
      EXPECT_NEAR(scores.logits[c], logits[c], 1e-6);
      EXPECT_NEAR(evidence, logits[c], 1e-6);
      EXPECT_NEAR(std::log(scores.probabilities[c] / scores.probabilities[0]), logits[c] - logits[0], 1e-6);
    }
  }
}

TEST(Clam, MsClamFillsItsNegativesFromTheNormalSlide) {
  const Device device = Device::reference();
  const Clam model(device, small_clam(2, false), 1);
  const Tensor tumor = random_tensor(device, {3, 16}, 1), normal = random_tensor(device, {4, 16}, 2);
  const BagScores t = model.score(tumor), n = model.score(normal);
  const auto top = (std::ranges::max_element(n.attention) - n.attention.begin()) / 2;
  const double tiles = -std::log(t.tile_probability[1] * t.tile_probability[3] * (1 - t.tile_probability[5]) *
                                 (1 - n.tile_probability[2 * top + 1])) /
                       4;
  Noise none;
  const ClamOutput a = model.forward(tumor, none), b = model.forward(normal, none);
  const TileTruth truth = TileTruth::of(device, {1, 3, {0, 1}});
  const double attention = (tumor_attention_loss(a.scores, truth.tumor) + normal_attention_loss(b.scores)).item();
  EXPECT_NEAR(ClamLosses(model, {}).ms_clam(a, truth, b, none).item(),
              -0.3 * std::log(t.probabilities[1] * n.probabilities[0]) + 0.4 * tiles + attention, 1e-6);
}

TEST(Clam, EvidenceSumsToTheLogits) {
  for (const bool multi_branch : {false, true}) {
    const Clam model(Device::reference(), small_clam(3, multi_branch), 1);
    const BagScores scores = model.score(random_tensor(model.parameters().device(), {11, 16}, 1));
    std::vector<double> sums(3);
    for (size_t i = 0; i < scores.evidence.size(); ++i) sums[i % 3] += scores.evidence[i];
    EXPECT_THAT(sums, testing::Pointwise(testing::DoubleNear(1e-6), scores.logits));
  }
}

TEST(Clam, AStoredModelGivesTheSameScores) {
  const Device device = Device::cpu();
  const Clam model(device, small_clam(3, true), 1);
  StateDict stored;
  store(model.parameters(), stored, "fold0.");
  const Tensor features = random_tensor(device, {11, 16}, 1);
  EXPECT_EQ(Clam::load(device, stored, "fold0.").score(features).evidence, model.score(features).evidence);
  EXPECT_FAILS(Clam::load(device, stored), "not a CLAM model");
}

ClamTraining quick(ClamRecipe recipe) {
  ClamTraining training = ClamTraining::of(recipe);
  training.fit.epochs = 12;
  training.fit.rule.rate = 3e-3;
  return training;
}

TEST(ClamRecipes, EachLearnsAPlantedSignal) {
  using enum ClamRecipe;
  for (const auto& [recipe, classes] :
       {std::pair(kAbmil, 2), {kClamSb, 2}, {kClamMb, 3}, {kClamMixed, 2}, {kMsClam, 2}}) {
    const Device device = Device::cpu(Precision::kInt16);
    BagStore bags = planted_bags(device, 72, classes, 16);
    const ClamTraining training = quick(recipe);
    const Clam model(device, small_clam(classes, training.multi_branch()), 1);
    train(model, training, bags, range(0, 48), range(48, 60));
    for (const int bag : range(60, 72)) {
      EXPECT_GT(model.score(bags.features(bag)).probabilities[bags[bag].label], 0.5) << static_cast<int>(recipe);
    }
  }
}

TEST(ClamRecipes, StreamedBagsGiveTheSameModelBitForBit) {
  const auto weights = [](int64_t budget) {
    BagStore bags = planted_bags(Device::cpu(), 12, 2, 16, budget);
    EXPECT_EQ(bags.resident(11), budget < 0);
    const Clam model(bags.device(), small_clam(2, false), 1);
    train(model, quick(ClamRecipe::kMsClam), bags, range(0, 8), range(8, 12));
    return model.parameters().all()[0].tensor.floats();
  };
  EXPECT_EQ(weights(-1), weights(5000));
}

TEST(ClamRecipes, StopsEarlyKeepsTheBestWeightsAndStopsAllocating) {
  BagStore bags = planted_bags(Device::cpu(), 12, 2, 16);
  const Clam model(bags.device(), small_clam(2, false), 1);
  ClamTraining training = quick(ClamRecipe::kClamSb);
  training.fit.patience = 3;
  std::vector<int64_t> allocations;
  training.fit.on_epoch = [&](const EpochRecord&) { allocations.push_back(bags.device().pool().allocations()); };
  const auto history = train(model, training, bags, {0, 2, 4}, {1});  // It never sees the validation bag's class.
  ASSERT_EQ(history.size(), 4);
  EXPECT_NEAR(-std::log(model.score(bags.features(1)).probabilities[1]), history[0].validation_loss, 1e-5);
  EXPECT_EQ(allocations.front(), allocations.back());
}

TEST(ClamRecipes, ALossThatIsNotFiniteStopsTheRun) {
  BagStore bags = planted_bags(Device::cpu(), 4, 2, 16);
  ClamTraining training = quick(ClamRecipe::kAbmil);
  training.losses.slide_loss = [](const Tensor& logits, const Tensor&) { return log(sum(logits * logits) * -1); };
  EXPECT_FAILS(train(Clam(bags.device(), small_clam(2, false), 1), training, bags, {0, 1}, {}), "finite in epoch 1");
}

}  // namespace
}  // namespace milgrad
