#include "milgrad/tools/metrics/metrics.h"

#include <rapidcheck.h>

#include <cmath>

#include "milgrad/engine/random.h"
#include "milgrad/models/ranking.h"
#include "milgrad/tests/support/files.h"

namespace milgrad {
namespace {

ScoredSlides two_class_slides(const std::vector<double>& scores, std::vector<int> labels) {
  ScoredSlides slides{.labels = std::move(labels)};
  for (const double score : scores) slides.probabilities.insert(slides.probabilities.end(), {1 - score, score});
  return slides;
}

ScoredSlides tied_slides() { return two_class_slides({0.9, 0.7, 0.7, 0.4, 0.2, 0.1}, {1, 1, 0, 1, 0, 0}); }

TEST(Metrics, MatchAWorkedCaseWithATie) {
  const auto metrics = classification_metrics(tied_slides(), 0.4);
  EXPECT_DOUBLE_EQ(metrics.at("auc").value, 7.5 / 9);
  EXPECT_DOUBLE_EQ(metrics.at("auprc").value, (1 + 2.0 / 3 + 3.0 / 4) / 3);
  EXPECT_DOUBLE_EQ(metrics.at("f1").value, 6.0 / 7);
  EXPECT_DOUBLE_EQ(metrics.at("sensitivity").value, 1);
  EXPECT_DOUBLE_EQ(metrics.at("specificity").value, 2.0 / 3);
  EXPECT_DOUBLE_EQ(metrics.at("accuracy").value, 5.0 / 6);
  EXPECT_EQ(confusion_matrix(tied_slides(), 0.4), (std::vector<std::vector<int>>{{2, 1}, {0, 3}}));
  EXPECT_DOUBLE_EQ(choose_threshold(tied_slides()), 0.3);
}

TEST(Metrics, CurvesHaveAPointForEachDistinctScore) {
  const auto roc = roc_curve(tied_slides());
  const auto precision = precision_recall_curve(tied_slides());
  ASSERT_EQ(roc.size(), 6);
  EXPECT_THAT(roc[0], testing::FieldsAre(0, 0, INFINITY));
  EXPECT_THAT(roc[2], testing::FieldsAre(1.0 / 3, 2.0 / 3, 0.7));
  EXPECT_THAT(precision.at(3), testing::FieldsAre(1, 0.75, 0.4));
}

TEST(Metrics, MoreClassesGiveMacroAverages) {
  const ScoredSlides slides{3, {.8, .1, .1, .3, .5, .2, .4, .45, .15, .1, .2, .7}, {0, 0, 1, 2}};
  const auto metrics = classification_metrics(slides, 0.5);
  EXPECT_DOUBLE_EQ(metrics.at("auc").value, (0.75 + 2.0 / 3 + 1) / 3);
  EXPECT_DOUBLE_EQ(metrics.at("f1").value, (2.0 / 3 + 2.0 / 3 + 1) / 3);
  EXPECT_DOUBLE_EQ(metrics.at("accuracy").value, 0.75);
}

TEST(Metrics, UndefinedFiguresAreNanAndNanInputIsRefused) {
  const ScoredSlides negatives = two_class_slides({0.2, 0.6}, {0, 0});
  EXPECT_TRUE(std::isnan(classification_metrics(negatives, 0.5).at("auc").value));
  EXPECT_EQ(classification_metrics(negatives, 0.5).at("specificity").value, 0.5);
  EXPECT_EQ(choose_threshold(negatives), 0.5);
  EXPECT_TRUE(roc_curve(negatives).empty());
  EXPECT_FAILS(classification_metrics(two_class_slides({NAN, 0.6}, {0, 1}), 0.5), "probability");
}

TEST(Metrics, IntervalsResamplePatientsNotSlides) {
  const auto accuracy = [](int slides_each, uint64_t seed) {
    ScoredSlides slides;
    for (int i = 0; i < 400 * slides_each; ++i) {
      const int patient = i % 400;
      slides.probabilities.insert(slides.probabilities.end(), {0, 1});
      slides.labels.push_back(patient % 5 != 0);
      slides.patients.push_back(std::to_string(patient));
    }
    return classification_metrics(slides, 0.5, seed).at("accuracy");
  };
  const Estimate single = accuracy(1, 7);
  const double margin = 1.96 * std::sqrt(0.8 * 0.2 / 400);
  EXPECT_NEAR(single.low, 0.8 - margin, 0.005);
  EXPECT_NEAR(single.high, 0.8 + margin, 0.005);
  EXPECT_THAT(accuracy(3, 7), testing::FieldsAre(single.value, single.low, single.high));
}

// The limits are those of SciPy's binomtest(k, n).proportion_ci(method="wilson").
TEST(Metrics, ProportionsHaveScoreIntervalsAlsoAtZeroAndOne) {
  std::vector<double> scores(15, 0.1);
  scores.insert(scores.end(), {0.2, 0.2, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9});
  std::vector<int> labels(15, 0);
  labels.resize(25, 1);
  const auto metrics = classification_metrics(two_class_slides(scores, labels), 0.5);
  const auto is = [](double value, double low, double high) {
    return testing::FieldsAre(testing::DoubleEq(value), testing::DoubleNear(low, 1e-7),
                              testing::DoubleNear(high, 1e-7));
  };
  EXPECT_THAT(metrics.at("specificity"), is(1, 0.79611670, 1));
  EXPECT_THAT(metrics.at("sensitivity"), is(0.8, 0.49016247, 0.94331785));
  EXPECT_THAT(metrics.at("accuracy"), is(0.92, 0.75033891, 0.97777960));
  EXPECT_THAT(metrics.at("auc"), is(1, 0.72246720, 1));  // Every resample gives 1.
  EXPECT_THAT(wilson_interval(0, 15), is(0, 0, 0.20388330));
}

TEST(Ranking, AucIsTheWeightedShareOfPairsInOrder) {
  EXPECT_TRUE(rc::check([](uint64_t seed) {
    Random random(seed);
    std::vector<double> scores;
    std::vector<int> labels;
    std::vector<int> weights;
    for (int i = 0; i < 30; ++i) {
      scores.push_back(static_cast<double>(random.below(6)));
      labels.push_back(i < 2 ? i : static_cast<int>(random.below(2)));
      weights.push_back(static_cast<int>(random.below(3)) + (i < 2));
    }
    double in_order = 0;
    double pairs = 0;
    for (int i = 0; i < 30; ++i) {
      for (int j = 0; j < 30; ++j) {
        const int weight = labels[i] * (1 - labels[j]) * weights[i] * weights[j];
        pairs += weight;
        in_order += weight * ((scores[i] > scores[j]) + 0.5 * (scores[i] == scores[j]));
      }
    }
    RC_ASSERT(Ranking(scores, labels).auc(weights) == in_order / pairs);
  }));
}

}  // namespace
}  // namespace milgrad
