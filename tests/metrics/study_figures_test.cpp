#include <rapidcheck.h>

#include "milgrad/engine/random.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/tools/metrics/correlation.h"
#include "milgrad/tools/metrics/reliability.h"
#include "milgrad/tools/metrics/survival_curves.h"

namespace milgrad {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

ScoredSlides slides_of(const std::vector<double>& positives, const std::vector<int>& labels) {
  ScoredSlides slides{.labels = labels};
  for (const double positive : positives)
    slides.probabilities.insert(slides.probabilities.end(), {1 - positive, positive});
  return slides;
}

double concordance_pair_by_pair(const std::vector<double>& risks, const std::vector<FollowUp>& patients,
                                const std::vector<int>& weights) {
  double pairs = 0, concordant = 0;
  for (size_t i = 0; i < risks.size(); ++i) {
    for (size_t j = 0; j < risks.size(); ++j) {
      const bool outlived =
          patients[j].time > patients[i].time || (patients[j].time == patients[i].time && !patients[j].event);
      if (!patients[i].event || !outlived) continue;
      pairs += weights[i] * weights[j];
      if (risks[i] >= risks[j]) concordant += weights[i] * weights[j] * (risks[i] == risks[j] ? 0.5 : 1);
    }
  }
  return concordant / pairs;
}

TEST(SurvivalFigures, ConcordanceCountsEveryPairWithTiesAndWeights) {
  EXPECT_TRUE(rc::check([](uint64_t seed) {
    Random random(seed);
    std::vector<double> risks = {1, 2};
    std::vector<FollowUp> patients = {{0, true}, {1, false}};
    std::vector<int> weights = {1, 1};
    for (int64_t i = random.below(40); i > 0; --i) {
      risks.push_back(static_cast<double>(random.below(5)));
      patients.push_back({static_cast<double>(random.below(6)), random.below(2) == 1});
      weights.push_back(static_cast<int>(random.below(3)));
    }
    RC_ASSERT(concordance_measure(risks, patients).values(weights)[0] ==
              concordance_pair_by_pair(risks, patients, weights));
  }));
  EXPECT_TRUE(std::isnan(concordance_measure({1, 2}, {{1, false}, {2, false}}).values(std::vector{1, 1})[0]));
}

TEST(SurvivalFigures, CurveAndLogRankMatchAWorkedCase) {
  const std::vector<FollowUp> early = {{2, true}, {1, true}, {2, false}, {4, true}};
  const std::vector<SurvivalStep> curve = kaplan_meier(early);
  ASSERT_EQ(curve.size(), 3);
  EXPECT_DOUBLE_EQ(curve[0].survival.value, 0.75);
  EXPECT_DOUBLE_EQ(curve[1].survival.value, 0.5);
  EXPECT_DOUBLE_EQ(curve[2].survival.value, 0);
  EXPECT_EQ(number_at_risk(curve, 2), 3);
  EXPECT_EQ(number_at_risk(curve, 2.5), 1);
  EXPECT_EQ(number_at_risk(curve, 5), 0);

  // At the times 1, 2 and 4 the first group is 4 of 6, 3 of 5 and 1 of 2 at risk, and there are 1, 2 and 1 events.
  const double excess = 3 - (4.0 / 6 + 2 * 3.0 / 5 + 0.5);
  const double variance = 8.0 / 36 + 2 * 6.0 / 25 * 3 / 4 + 0.25;
  EXPECT_NEAR(log_rank_test(early, {{2, true}, {5, false}}).chi_square, excess * excess / variance, 1e-12);
  EXPECT_TRUE(std::isnan(log_rank_test(early, {}).p_value));
  EXPECT_THAT(excess_events(early), Pointwise(DoubleNear(1e-12), {5.0 / 12, 0.75, -7.0 / 12, -7.0 / 12}));
}

TEST(RegressionFigures, MatchAWorkedCaseAndCountWeightsAsRepeats) {
  const Measure measure = regression_measure({1, 2, 2, 5}, {0, 1, 3, 4});
  EXPECT_THAT(measure.values(std::vector{1, 1, 1, 1}),
              Pointwise(DoubleNear(1e-12), {8 / std::sqrt(90), 4.5 / std::sqrt(22.5), 0.6, 1.0}));
  EXPECT_THAT(measure.values(std::vector{0, 3, 1, 2}),
              Pointwise(DoubleNear(1e-12),
                        regression_measure({2, 2, 2, 2, 5, 5}, {1, 1, 1, 3, 4, 4}).values(std::vector(6, 1))));
  EXPECT_TRUE(std::isnan(regression_measure({0.1, 0.1, 0.1}, {1, 2, 3}).values(std::vector(3, 1))[0]));
}

TEST(Discoveries, FollowBenjaminiAndHochberg) {
  const std::vector<double> rates = q_values({0.04, NAN, 0.01, 0.03, 0.9});
  EXPECT_TRUE(std::isnan(rates[1]));
  EXPECT_THAT((std::vector{rates[0], rates[2], rates[3], rates[4]}),
              Pointwise(DoubleNear(1e-12), {0.16 / 3, 0.04, 0.16 / 3, 0.9}));
}

TEST(Reliability, MatchesAWorkedCase) {
  const Reliability reliability(slides_of({0.95, 0.05, 0.65, 0.65}, {1, 1, 1, 1}));
  EXPECT_NEAR(reliability.brier(std::vector(4, 1)), (0.0025 + 0.9025 + 2 * 0.1225) / 4, 1e-12);
  EXPECT_NEAR(reliability.calibration_error(std::vector(4, 1)), (0.45 + 0.35) / 2, 1e-12);
}

TEST(Reliability, ThirtyPatientsMakeThreeGroupsUnlessTheyTie) {
  std::vector<double> positives;
  std::vector<int> labels;
  for (int i = 0; i < 30; ++i) {
    positives.push_back(i / 30.0);
    labels.push_back(i >= 15 ? 1 : 0);
  }
  const std::vector<ReliabilityPoint> curve = reliability_curve(slides_of(positives, labels));
  ASSERT_EQ(curve.size(), 3);
  EXPECT_EQ(curve[1].slides, 10);
  EXPECT_DOUBLE_EQ(curve[1].share.value, 0.5);
  EXPECT_EQ(reliability_curve(slides_of(std::vector(30, 0.5), labels)).size(), 1);
}

TEST(ThresholdGoals, AreReachedAtTheLeastCost) {
  const ScoredSlides slides = slides_of({0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2}, {0, 1, 1, 0, 1, 0, 1, 0});
  EXPECT_DOUBLE_EQ(choose_threshold(slides, {.sensitivity = 1}), 0.25);
  EXPECT_DOUBLE_EQ(choose_threshold(slides, {.sensitivity = 0.7}), 0.45);
  EXPECT_DOUBLE_EQ(choose_threshold(slides, {.sensitivity = 0.2}), 0.65);
  EXPECT_DOUBLE_EQ(choose_threshold(slides, {.specificity = 0.75}), 0.65);
  EXPECT_DOUBLE_EQ(choose_threshold(slides, {.specificity = 0.5}), 0.45);
  EXPECT_GT(choose_threshold(slides, {.specificity = 1}), 0.9);
}

TEST(PairedIntervals, AreNarrowerThanEitherRunsOwn) {
  Random random(1);
  std::vector<double> truth, first, second;
  for (int i = 0; i < 100; ++i) {
    truth.push_back(random.normal());
    first.push_back(truth.back() + 1 + random.uniform());
    second.push_back(first.back() + 0.01);
  }
  const Resampling how{number_patients({}, truth.size())};
  const Estimate own = resample_patients(regression_measure(second, truth), how).at("mae");
  const Estimate gap =
      resample_patients(difference(regression_measure(second, truth), regression_measure(first, truth)), how).at("mae");
  EXPECT_GT(own.high - own.low, 0.08);
  EXPECT_NEAR(gap.low, 0.01, 1e-9);
  EXPECT_NEAR(gap.high, 0.01, 1e-9);
}

}  // namespace
}  // namespace milgrad
