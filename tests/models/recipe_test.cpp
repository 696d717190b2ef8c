// What a recipe of a user's own can see and choose.
#include <set>

#include "milgrad/tests/support/bags.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/tests/support/recipes.h"

namespace milgrad {
namespace {

// Bag i has i + 1 tiles whose features are all i, the label i % 2, and the age 50 + i.
BagStore numbered_bags(int count) {
  std::vector<Bag> bags(count);
  for (int i = 0; i < count; ++i) bags[i] = {.label = i % 2, .tiles = i + 1, .numbers = {{"age", 50.0 + i}}};
  return {Device::cpu(), bags, 16, [](int bag, std::span<float> features) { std::ranges::fill(features, bag); }};
}

TEST(Recipes, ALossSeesEachBagOnceAnEpochWithItsOwnRowsLabelAndColumns) {
  BagStore bags = numbered_bags(7);
  Recipe recipe = small_recipe("abmil", 1);
  recipe.batch = 3;
  std::multiset<int> seen;
  std::vector<int64_t> sizes;
  recipe.loss = [&](const Batch& batch, const HeadOutput& output) {
    sizes.push_back(batch.bags.count());
    EXPECT_EQ(output.attention.dim(0), batch.bags.rows());
    EXPECT_EQ(output.pooled.dim(0), batch.bags.count());
    for (int64_t i = 0; i < batch.bags.count(); ++i) {
      const int bag = batch.members[i];
      seen.insert(bag);
      EXPECT_EQ(batch.bags.size(i), bag + 1);
      EXPECT_THAT(slice(batch.features, 0, batch.bags.first(i), bag + 1).values(), testing::Each(bag));
      EXPECT_EQ(batch.labels.values()[i], bag % 2);
      EXPECT_EQ(batch.column("age").values()[i], 50 + bag);
    }
    EXPECT_FAILS(batch.column("stage"), "no column 'stage'");
    EXPECT_EQ(batch.option("ranked-tiles"), 8);
    EXPECT_FAILS(batch.option("ranked"), "no option named 'ranked'");
    return cross_entropy(output.logits, batch.labels);
  };
  train_classes(recipe, small_network(bags.device(), recipe), bags, range(0, 7), {});
  EXPECT_THAT(seen, testing::ElementsAreArray(range(0, 7)));
  EXPECT_THAT(sizes, testing::ElementsAre(3, 4));  // A last bag is not left by itself.
}

TEST(Recipes, TheirOwnValidationScoreChoosesTheEpoch) {
  BagStore bags = numbered_bags(6);
  Recipe recipe = small_recipe("abmil", 4);
  const std::vector<double> scores = {3, 1, 2, 5};
  std::vector<std::vector<double>> logits_by_epoch;
  recipe.validation = [&](const Batch& held_out, const Tensor& logits) {
    EXPECT_THAT(held_out.column("age").values(), testing::ElementsAre(55, 54));
    logits_by_epoch.push_back(logits.values());
    return scores.at(logits_by_epoch.size() - 1);
  };
  const Network network = small_network(bags.device(), recipe);
  train_classes(recipe, network, bags, range(0, 4), {5, 4});
  Noise none;
  const Tensor kept =
      concat({network.forward(bags.features(5), none).logits, network.forward(bags.features(4), none).logits}, 0);
  EXPECT_EQ(kept.values(), logits_by_epoch.at(1));
  EXPECT_NE(kept.values(), logits_by_epoch.at(3));
}

TEST(Recipes, AScheduleInSharesIsOneOverAllOfTheSteps) {
  BagStore bags = numbered_bags(5);
  const auto weights = [&](const Recipe& recipe) {
    const Network network = small_network(bags.device(), recipe);
    train_classes(recipe, network, bags, range(0, 5), {});
    return network.parameters().all()[0].tensor.floats();
  };
  const Recipe plain = small_recipe("abmil", 4);
  Recipe in_shares = plain;
  in_shares.fit.warmup_share = 0.25;
  in_shares.fit.cosine = true;
  Recipe in_steps = plain;
  in_steps.fit.rule.warmup_steps = 5;
  in_steps.fit.rule.cosine_steps = 20;
  EXPECT_EQ(weights(in_shares), weights(in_steps));
  EXPECT_NE(weights(in_shares), weights(plain));
}

TEST(Recipes, ALossThatIsNotOneFiniteValueStopsTheRun) {
  BagStore bags = numbered_bags(2);
  Recipe recipe = small_recipe("abmil");
  const auto run = [&] { train_classes(recipe, small_network(bags.device(), recipe), bags, {0, 1}, {}); };
  recipe.loss = [](const Batch&, const HeadOutput& output) { return log(-1 - sum(output.logits * output.logits)); };
  EXPECT_FAILS(run(), "finite in epoch 1");
  recipe.loss = [](const Batch&, const HeadOutput& output) { return output.logits; };
  EXPECT_FAILS(run(), "must be one value");
}

TEST(Recipes, NamesAndOptionsAreChecked) {
  EXPECT_FAILS(register_recipe({.name = "clam-sb", .head = "clam"}), "taken");
  EXPECT_FAILS(register_recipe({.name = "new", .head = "absent"}), "no head has that name");
  EXPECT_FAILS(recipe_named("absent"), "one of clam-sb, clam-mb");
  EXPECT_FAILS(recipe_named("ms-clam").set("subtyping", 1), "--subtyping is not for the recipe ms-clam");
  EXPECT_FAILS(recipe_named("clam-sb").set("ranked-tiles", 0), "from 1 to 65536");
  EXPECT_FAILS(recipe_named("clam-sb").set("ranked-tiles", NAN), "from 1 to 65536");
}

}  // namespace
}  // namespace milgrad
