#include <numeric>

#include "milgrad/models/statistics.h"
#include "milgrad/models/targets/calibration.h"
#include "milgrad/models/targets/survival.h"
#include "milgrad/models/targets/value.h"
#include "milgrad/tests/support/bags.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/tests/support/recipes.h"

namespace milgrad {
namespace {

Tensor numbers_on(const Device& device, Shape shape, const std::vector<double>& values) {
  return Tensor::from_doubles(device, std::move(shape), values);
}

// The first feature of every tile is raised by the bag's value, from 0 to 1. The label is `label_of` that.
BagStore graded_bags(int count, const std::function<double(double)>& label_of) {
  std::vector<Bag> bags;
  bags.reserve(count);
  for (int i = 0; i < count; ++i)
    bags.push_back({.tiles = 6 + i % 5, .value = label_of(i % 10 / 9.0), .event = i % 3 > 0});
  const auto read = [](int bag, std::span<float> features) {
    Random random(bag);
    for (size_t i = 0; i < features.size(); ++i) features[i] = random.normal() / 4 + (i % 16 == 0 ? bag % 10 / 3.0 : 0);
  };
  return {Device::cpu(), bags, 16, read};
}

// Trains on the first 40 bags, and scores all.
std::vector<Scores> learnt_scores(BagStore& bags, const Target& target, int batch) {
  Recipe recipe = small_recipe("clam-mb", /*epochs=*/25);
  recipe.batch = batch;
  const Network network(bags.device(), recipe.head_config(16, target.outputs(2, batch)), /*seed=*/1);
  const Training training{recipe, network, target, bags, range(0, 40), range(40, 50)};
  train(training);
  const OutputScale scale = output_scale(training);
  std::vector<Scores> scores;
  for (const int bag : range(0, bags.size())) scores.push_back(network.score(bags.features(bag), target, scale));
  return scores;
}

double evidence_sum(const Scores& scores) {
  return std::accumulate(scores.evidence.begin(), scores.evidence.end(), 0.0);
}

TEST(Targets, LossesMatchWorkedValues) {
  const Device device = Device::reference();
  EXPECT_DOUBLE_EQ(smooth_l1(numbers_on(device, {2, 1}, {0.5, -2}), numbers_on(device, {2, 1}, {0, 1})).item(),
                   (0.125 + 2.5) / 2);

  // Hazards of 1/2, 1/4, 3/4 and 1/2.
  const Tensor logits = numbers_on(device, {1, 4}, {0, -std::log(3), std::log(3), 0});
  const auto loss = [&](double bin, double event) {
    return hazard_loss(logits, numbers_on(device, {1, 1}, {bin}), numbers_on(device, {1, 1}, {event})).item();
  };
  EXPECT_NEAR(loss(0, 1), -std::log(0.5), 1e-12);
  EXPECT_NEAR(loss(2, 1), -std::log(0.5 * 0.75 * 0.75), 1e-12);
  EXPECT_NEAR(loss(2, 0), -std::log(0.5 * 0.75 * 0.25), 1e-12);
  EXPECT_NEAR(SurvivalTarget().predictions(logits).item(), -(0.5 + 0.375 + 0.09375 + 0.046875), 1e-12);
}

TEST(Targets, LossesAreExactAtScoresOfEighty) {
  const Device device = Device::cpu();
  const Tensor logits = numbers_on(device, {2, 4}, {80, -80, 80, -80, -80, 80, -80, 80}).require_grad();
  const Tensor hazards = hazard_loss(logits, numbers_on(device, {2, 1}, {1, 3}), numbers_on(device, {2, 1}, {1, 0}));
  backward(hazards);
  EXPECT_FLOAT_EQ(hazards.item(), 160);
  EXPECT_THAT(logits.grad().values(),
              testing::Pointwise(testing::DoubleNear(1e-6), {0.5, -0.5, 0.0, 0.0, 0.0, 0.5, 0.0, 0.5}));

  const Tensor values = numbers_on(device, {2, 1}, {80, -80}).require_grad();
  const Tensor distance = smooth_l1(values, numbers_on(device, {2, 1}, {0, 0}));
  backward(distance);
  EXPECT_FLOAT_EQ(distance.item(), 79.5);
  EXPECT_EQ(values.grad().values(), (std::vector{0.5, -0.5}));
}

TEST(Targets, OnlyTrainingBagsSetTheScaleAndTheBins) {
  const BagStore bags =
      graded_bags(10, [](double grade) { return 9 * grade; });  // 0 to 9, with events but at 0, 3, 6, 9.
  const std::vector<Numbers> values = ValueTarget().columns(bags, {0, 1, 2});
  EXPECT_DOUBLE_EQ(values[9].at(ValueTarget::kValueColumn), 8);

  std::vector<double> bins;  // The quartiles of 1, 2, 4, 5 and 7 are 2, 4 and 5.
  for (const Numbers& bag : SurvivalTarget().columns(bags, range(0, 8)))
    bins.push_back(bag.at(SurvivalTarget::kBinColumn));
  EXPECT_EQ(bins, (std::vector<double>{0, 0, 0, 1, 1, 2, 3, 3, 3, 3}));
  EXPECT_FAILS(SurvivalTarget().columns(bags, {0, 3}), "no training patient of a fold has an event");
}

TEST(Targets, ANumberIsLearntInItsOwnUnit) {
  BagStore bags = graded_bags(60, [](double grade) { return 1e6 + 900 * grade; });
  const std::vector<Scores> scores = learnt_scores(bags, ValueTarget(), /*batch=*/1);
  for (const int bag : range(50, 60)) {
    EXPECT_NEAR(scores[bag].predictions.at(0), bags[bag].value, 150);
    EXPECT_NEAR(evidence_sum(scores[bag]), scores[bag].predictions[0] - (1e6 + 450), 0.01);
  }
}

TEST(Targets, RiskIsHigherForEarlierEventsAndStandardisedOnTraining) {
  for (const int batch : {1, 10}) {  // Discrete hazards, and Cox.
    BagStore bags = graded_bags(60, [](double grade) { return 1000 * (1 - grade); });
    const std::vector<Scores> scores = learnt_scores(bags, SurvivalTarget(), batch);
    std::vector<double> training_risks;
    for (const int bag : range(0, 40)) training_risks.push_back(scores[bag].predictions.at(0));
    EXPECT_NEAR(median(training_risks), 0, 1e-4);
    EXPECT_NEAR(mean_and_deviation(training_risks).second, 1, 1e-4);
    EXPECT_LT(scores[51].predictions[0], -0.5);
    EXPECT_GT(scores[58].predictions[0], 0.5);
    EXPECT_EQ(std::ssize(scores[58].attention), bags[58].tiles);
    EXPECT_NEAR(evidence_sum(scores[58]), scores[58].predictions[0], 1e-4);
  }
}

// Labels are drawn from `truth`'s correction of the probabilities.
Calibration fitted_to(const Calibration& truth, size_t classes) {
  Random random(1);
  std::vector<double> probabilities;
  std::vector<int> labels;
  for (int row = 0; row < 4000; ++row) {
    std::vector<double> given(classes);
    for (double& value : given) value = std::exp(random.normal() / truth.slope);
    const double total = std::reduce(given.begin(), given.end());
    for (double& value : given) value /= total;
    probabilities.insert(probabilities.end(), given.begin(), given.end());
    std::vector<double> running = truth(given);
    std::partial_sum(running.begin(), running.end(), running.begin());
    labels.push_back(static_cast<int>(std::ranges::lower_bound(running, random.uniform()) - running.begin()));
  }
  return Calibration::fit(probabilities, labels);
}

TEST(Calibration, FindsHowWrongTheProbabilitiesAre) {
  for (const double slope : {0.05, 0.4, 200.0}) {
    const Calibration two = fitted_to({slope, -1}, 2);
    EXPECT_NEAR(two.slope / slope, 1, 0.1);
    EXPECT_NEAR(two.shift, -1, 0.12);
    EXPECT_NEAR(fitted_to({slope}, 4).slope / slope, 1, 0.1);
  }
}

TEST(Calibration, NeitherTurnsARankingRoundNorMakesAFewCasesCertain) {
  const std::vector probabilities = {1.0, 0.0, 0.9, 0.1, 0.1, 0.9, 0.0, 1.0};
  EXPECT_GT(Calibration::fit(probabilities, std::vector{1, 1, 0, 0}).slope, 0);
  const double sure = Calibration::fit(probabilities, std::vector{0, 0, 1, 1})({0, 1})[1];
  EXPECT_GT(sure, 0.6);
  EXPECT_LT(sure, 0.97);
  EXPECT_TRUE(Calibration::fit(std::vector{0.3, 0.7, 0.3, 0.7}, std::vector{0, 1}).changes_nothing());
}

TEST(Calibration, AnEnsembleAveragesLogitsOnlyIfItIsCalibrated) {
  const std::vector<Scores> members = {{{0.5, 0.5}}, {{0.1, 0.9}}};
  const Scores calibrated = Calibration{.slope = 2}.ensemble(members);
  EXPECT_NEAR(calibrated.predictions[1], 0.75, 1e-12);
  EXPECT_NEAR(calibrated.disagreement, 0.4 / std::sqrt(2), 1e-12);
  EXPECT_NEAR(Calibration().ensemble(members).predictions[1], 0.7, 1e-12);
}

}  // namespace
}  // namespace milgrad
