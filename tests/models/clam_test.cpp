#include <numeric>

#include "milgrad/models/heads/clam_losses.h"
#include "milgrad/models/stored.h"
#include "milgrad/tests/support/bags.h"
#include "milgrad/tests/support/devices.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/tests/support/recipes.h"

namespace milgrad {
namespace {

TEST(Clam, AttentionLossesHaveTheirWorkedValues) {
  const Device device = Device::reference();
  const Tensor scores = log(tensor_of(device, {4, 1}, {0.5, 0.3, 0.1, 0.1}));
  EXPECT_NEAR(normal_attention_loss(scores).item(), -0.842738, 1e-6);
  EXPECT_NEAR(tumor_attention_loss(scores, indices_of(device, {0, 1})).item(), -1.621090, 1e-6);
  EXPECT_NEAR(tumor_attention_loss(scores, indices_of(device, {1})).item(), 0.4, 1e-12);
  EXPECT_EQ(normal_attention_loss(tensor_of(device, {1, 1}, {3})).item(), 0);
}

// The mean smooth SVM loss of some tiles under one head, from that head's probabilities.
double svm_of(const Scores& scores, int head, const std::vector<std::pair<int, int>>& tiles_and_labels) {
  double total = 0;
  for (const auto& [tile, label] : tiles_and_labels) {
    const double p = scores.tile_probability[2 * tile + head];
    total += std::log(1 + M_E * (label == 1 ? (1 - p) / p : p / (1 - p)));
  }
  return total / static_cast<double>(tiles_and_labels.size());
}

TEST(Clam, EachLossLabelsTheTilesThatItsPaperSays) {
  const Device device = Device::reference();
  const Network model = small_network(device, small_recipe("clam-mb"), 2);
  const Tensor features = random_tensor(device, {5, 16}, 1);
  Noise none;
  const HeadOutput slide = model.forward(features, none);
  const Scores scores = model.score(features, class_target());
  const auto ranking = [&](int branch) {
    std::vector<int> tiles = range(0, 5);
    std::ranges::sort(tiles, std::greater(), [&](int tile) { return scores.attention[2 * tile + branch]; });
    return tiles;
  };
  const std::vector<int> by_normal = ranking(0), by_tumor = ranking(1);
  const double normal = -std::log(scores.predictions[0]), tumor = -std::log(scores.predictions[1]);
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
  for (const char* recipe : {"clam-sb", "clam-mb"}) {
    const Network model = small_network(device, small_recipe(recipe), 3);
    Noise none;
    const std::vector<double> logits = model.forward(features, none).logits.values();
    const Scores scores = model.score(features, class_target());
    ASSERT_EQ(scores.evidence.size(), 3 * 17'001);
    for (int c = 0; c < 3; ++c) {
      double evidence = 0;  // A new model has no bias.
      for (size_t i = c; i < scores.evidence.size(); i += 3) evidence += scores.evidence[i];
      EXPECT_NEAR(evidence, logits[c], 1e-6);
      EXPECT_NEAR(std::log(scores.predictions[c] / scores.predictions[0]), logits[c] - logits[0], 1e-6);
    }
  }
}

TEST(Clam, MsClamFillsItsNegativesFromTheNormalSlide) {
  const Device device = Device::reference();
  const Network model = small_network(device, small_recipe("clam-sb"), 2);
  const Tensor tumor = random_tensor(device, {3, 16}, 1), normal = random_tensor(device, {4, 16}, 2);
  const Scores t = model.score(tumor, class_target()), n = model.score(normal, class_target());
  const auto top = (std::ranges::max_element(n.attention) - n.attention.begin()) / 2;
  const double tiles = -std::log(t.tile_probability[1] * t.tile_probability[3] * (1 - t.tile_probability[5]) *
                                 (1 - n.tile_probability[2 * top + 1])) /
                       4;
  Noise none;
  const HeadOutput a = model.forward(tumor, none), b = model.forward(normal, none);
  const TileTruth truth = TileTruth::of(device, {1, 3, {0, 1}});
  const double attention = (tumor_attention_loss(a.attention, truth.tumor) + normal_attention_loss(b.attention)).item();
  EXPECT_NEAR(ClamLosses(model, {}).ms_clam(a, truth, b, none).item(),
              -0.3 * std::log(t.predictions[1] * n.predictions[0]) + 0.4 * tiles + attention, 1e-6);
}

TEST(Clam, EvidenceSumsToTheLogits) {
  for (const char* recipe : {"clam-sb", "clam-mb"}) {
    const Device device = Device::reference();
    const Network model = small_network(device, small_recipe(recipe), 3);
    const Tensor features = random_tensor(device, {11, 16}, 1);
    const Scores scores = model.score(features, class_target());
    std::vector<double> sums(3);
    for (size_t i = 0; i < scores.evidence.size(); ++i) sums[i % 3] += scores.evidence[i];
    Noise none;
    EXPECT_THAT(sums, testing::Pointwise(testing::DoubleNear(1e-6), model.forward(features, none).logits.values()));
  }
}

TEST(Clam, APackedBatchGivesEachBagsOwnLogits) {
  const Device device = Device::cpu();
  const std::vector<int64_t> sizes = {5, 1, 40};
  const Segments bags(device, sizes);
  const Tensor features = random_tensor(device, {bags.rows(), 16}, 1);
  for (const char* recipe : {"clam-sb", "clam-mb"}) {
    const Network model = small_network(device, small_recipe(recipe), 3);
    Noise none;
    std::vector<double> alone;
    for (int64_t bag = 0; bag < bags.count(); ++bag) {
      const Tensor one = slice(features, 0, bags.first(bag), bags.size(bag));
      std::ranges::copy(model.forward(one, none).logits.values(), std::back_inserter(alone));
    }
    EXPECT_THAT(model.forward(features, bags, none).logits.values(),
                testing::Pointwise(testing::DoubleNear(1e-5), alone));
  }
}

TEST(Clam, ItsConfigFollowsFromItsTensors) {
  const Device device = Device::cpu();
  const Network model = small_network(device, small_recipe("clam-mb"), 3);
  StateDict stored;
  store(model.parameters(), stored, "fold0.");
  const Network loaded(device, Clam::config_of(stored, "fold0."), 0, stored_source(stored, "fold0."));
  const Tensor features = random_tensor(device, {11, 16}, 1);
  EXPECT_EQ(loaded.score(features, class_target()).evidence, model.score(features, class_target()).evidence);
  EXPECT_THAT(loaded.score(features, class_target()).tile_probability, testing::IsEmpty());
  EXPECT_FAILS(Clam::config_of(stored), "not a CLAM model");
}

TEST(ClamRecipes, EachLearnsAPlantedSignal) {
  struct Case {
    const char* recipe;
    int classes, batch;
  };
  for (const auto& [name, classes, batch] : {Case{"abmil", 2, 1},
                                             {"clam-sb", 2, 1},
                                             {"clam-mb", 3, 1},
                                             {"clam-mixed", 2, 1},
                                             {"ms-clam", 2, 1},
                                             {"abmil", 2, 5},
                                             {"clam-mb", 3, 4},
                                             {"clam-mixed", 2, 3}}) {
    const Device device = Device::cpu(Precision::kInt16);
    BagStore bags = planted_bags(device, 72, classes, 16);
    Recipe recipe = small_recipe(name, batch == 1 ? 12 : 30);
    recipe.batch = batch;
    const Network model = small_network(device, recipe, classes);
    train_classes(recipe, model, bags, range(0, 48), range(48, 60));
    for (const int bag : range(60, 72))
      EXPECT_GT(model.score(bags.features(bag), class_target()).predictions[bags[bag].label], 0.5) << name << batch;
  }
}

TEST(ClamRecipes, StreamedBagsGiveTheSameModelBitForBit) {
  for (const auto& [name, batch] : {std::pair("ms-clam", 1), {"clam-sb", 3}}) {
    Recipe recipe = small_recipe(name);
    recipe.batch = batch;
    const auto weights = [&](int64_t budget) {
      BagStore bags = planted_bags(Device::cpu(), 12, 2, 16, budget);
      EXPECT_EQ(bags.resident(11), budget < 0);
      const Network model = small_network(bags.device(), recipe);
      train_classes(recipe, model, bags, range(0, 8), range(8, 12));
      return model.parameters().all()[0].tensor.floats();
    };
    EXPECT_EQ(weights(-1), weights(5000));
  }
}

TEST(ClamRecipes, StopsEarlyKeepsTheBestWeightsAndStopsAllocating) {
  BagStore bags = planted_bags(Device::cpu(), 12, 2, 16);
  Recipe recipe = small_recipe("clam-sb");
  const Network model = small_network(bags.device(), recipe);
  recipe.fit.patience = 3;
  std::vector<int64_t> allocations;
  recipe.fit.on_epoch = [&](const EpochRecord&) { allocations.push_back(bags.device().pool().allocations()); };
  const History history =
      train_classes(recipe, model, bags, {0, 2, 4}, {1});  // It never sees the validation bag's class.
  ASSERT_EQ(history.size(), 4);
  EXPECT_NEAR(-std::log(model.score(bags.features(1), class_target()).predictions[1]), history[0].validation_loss,
              1e-5);
  EXPECT_EQ(allocations.front(), allocations.back());
}

}  // namespace
}  // namespace milgrad
