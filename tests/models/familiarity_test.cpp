#include "milgrad/models/familiarity.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "milgrad/engine/random.h"
#include "milgrad/tests/support/devices.h"
#include "milgrad/tests/support/files.h"

namespace milgrad {
namespace {

using Tiles = std::vector<float>;  // [tiles, width]

// Made-up features. A tile is its patient's offset, plus noise, plus one factor that moves all channels together.
struct Tissue {
  int64_t width = 16;
  double patient_spread = 0.3;
  double factor_spread = 1;

  Tiles tiles(uint64_t patient, int64_t count) const {
    Random random(patient);
    std::vector<double> offset(width);
    for (double& value : offset) value = patient_spread * random.normal();
    Tiles values;
    for (int64_t tile = 0; tile < count; ++tile) {
      const double factor = factor_spread * random.normal();
      for (int64_t c = 0; c < width; ++c) values.push_back(offset[c] + factor + random.normal());
    }
    return values;
  }

  std::vector<Tiles> cohort(int patients, int64_t count) const {
    std::vector<Tiles> slides(patients);
    for (int patient = 0; patient < patients; ++patient) slides[patient] = tiles(patient, count);
    return slides;
  }
};

constexpr uint64_t kUnseenPatient = 1'000'000;

Tensor as_bag(const Device& device, const Tiles& tiles, int64_t width) {
  return Tensor::from(device, {std::ssize(tiles) / width, width}, tiles);
}

StateDict summary_of(const std::vector<Tiles>& cohort, int64_t width, int slides_per_patient = 1) {
  std::vector<TrainingSlide> slides(cohort.size());
  for (int i = 0; i < std::ssize(cohort); ++i) slides[i] = {std::ssize(cohort[i]) / width, i / slides_per_patient};
  const Device device = Device::cpu();
  return summarise_features(slides, [&](size_t slide) { return as_bag(device, cohort[slide], width); });
}

class Rater {
 public:
  Rater(const StateDict& summary, int64_t width, Device device = Device::cpu())
      : device_(std::move(device)), width_(width), familiarity_(device_, summary, "", width) {}
  explicit Rater(const Tissue& tissue) : Rater(summary_of(tissue.cohort(400, 40), tissue.width), tissue.width) {}

  Scores operator()(const Tiles& tiles) const {
    Scores scores;
    familiarity_.rate(as_bag(device_, tiles, width_), scores);
    return scores;
  }

  // Of new patients. NaN counts as flagged.
  double flagged_share(const Tissue& tissue, int64_t tiles) const {
    constexpr int kPatients = 500;
    double flagged = 0;
    for (int i = 0; i < kPatients; ++i) {
      const Scores scores = (*this)(tissue.tiles(kUnseenPatient + i, tiles));
      if (!(scores.unfamiliarity <= 1)) ++flagged;
    }
    return flagged / kPatients;
  }

 private:
  Device device_;
  int64_t width_;
  Familiarity familiarity_;
};

// Raises the even channels and lowers the odd ones, which the common factor never does.
Tiles restained(Tiles tiles, float shift) {
  for (size_t i = 0; i < tiles.size(); ++i) tiles[i] += i % 2 == 0 ? shift : -shift;
  return tiles;
}

// The aim is 3 %. Limits from 400 patients, tried on 500, leave a standard error of 1.1 %.
constexpr double kMostFalseFlags = 0.07;

StateDict summary_by_hand() {
  StateDict summary{.source = "by-hand.safetensors"};
  summary.tensors["p.centre"] = StoredTensor::from_floats({2}, {1, 2});
  summary.tensors["p.spread"] = StoredTensor::from_floats({2}, {2, 4});
  summary.tensors["p.directions"] = StoredTensor::from_floats({1, 2}, {0.6F, 0});
  summary.tensors["p.tile_limit"] = StoredTensor::from_floats({1}, {8});
  summary.tensors["p.bag_limits"] = StoredTensor::from_floats({2}, {5, 2});
  return summary;
}

TEST(Familiarity, GivesTheValuesWorkedByHand) {
  const Device device = Device::reference();
  const Familiarity familiarity(device, summary_by_hand(), "p.", 2);
  // (11, 18) standardises to (5, 4), of which 0.6 * 5 is forgiven: sqrt((25 + 16 - 9) / 2) = 4.
  Scores scores;
  familiarity.rate(as_bag(device, {11, 18}, 2), scores);
  EXPECT_NEAR(scores.unfamiliarity, 4.0 / 5, 1e-6);
  familiarity.rate(as_bag(device, {11, 18, 1, 2, 11, 18}, 2), scores);
  EXPECT_NEAR(scores.unfamiliarity, 8.0 / 3 / 2, 1e-6);
  EXPECT_THAT(scores.tile_unfamiliarity, testing::Pointwise(testing::FloatEq(), {0.5F, 0.0F, 0.5F}));
}

TEST(Familiarity, FlagsAFewUsualBagsOfAnySize) {
  const Tissue tissue;
  const Rater rate(tissue);
  for (const int64_t tiles : {1, 2, 8, 32}) {
    EXPECT_THAT(rate.flagged_share(tissue, tiles), testing::AllOf(testing::Gt(0.005), testing::Le(kMostFalseFlags)))
        << tiles << " tiles";
  }
  EXPECT_LE(rate.flagged_share(tissue, 300), kMostFalseFlags);
}

TEST(Familiarity, SetsLimitsFromBagsOfOneTile) {
  const Tissue tissue;
  const Rater rate(summary_of(tissue.cohort(400, 1), tissue.width), tissue.width);
  EXPECT_LE(rate.flagged_share(tissue, 1), kMostFalseFlags);
  EXPECT_LE(rate.flagged_share(tissue, 100), kMostFalseFlags);
  EXPECT_TRUE(rate(restained(tissue.tiles(kUnseenPatient, 1), 3)).unfamiliar());
}

TEST(Familiarity, ForgivesAShiftThatTrainingTilesOftenShow) {
  const Tissue tissue{.width = 128, .factor_spread = 2};
  const Rater rate(tissue);
  Tiles along_factor = tissue.tiles(kUnseenPatient, 50);
  EXPECT_TRUE(rate(restained(along_factor, 1)).unfamiliar());
  for (float& value : along_factor) value += 1;
  EXPECT_LT(rate(along_factor).unfamiliarity, 1);
}

TEST(Familiarity, ShowsWhichTilesAreUnfamiliar) {
  const Tissue tissue{.patient_spread = 0};
  const Rater rate(tissue);
  constexpr int kUsualTiles = 100'000;  // The bag has two parts.
  Tiles tiles = tissue.tiles(kUnseenPatient, kUsualTiles);
  const Tiles odd = restained(tissue.tiles(kUnseenPatient + 1, 10), 3);
  tiles.insert(tiles.end(), odd.begin(), odd.end());

  const Scores scores = rate(tiles);
  EXPECT_LT(scores.unfamiliarity, 1);
  ASSERT_EQ(scores.tile_unfamiliarity.size(), kUsualTiles + 10);
  const std::span<const float> values = scores.tile_unfamiliarity;
  const double within = std::ranges::count_if(values.first(kUsualTiles), [](float value) { return value <= 1; });
  EXPECT_NEAR(within / kUsualTiles, 0.97, 0.005);
  EXPECT_THAT(Tiles(values.begin() + kUsualTiles, values.end()), testing::Each(testing::Gt(1)));
}

// A cloud learns its own patients' offsets here, so limits from them, or from their other slides, would flag everyone.
TEST(Familiarity, HoldsOutWholePatients) {
  const Tissue tissue{.width = 128, .patient_spread = 3};
  constexpr int kSlidesPerPatient = 5;
  std::vector<Tiles> cohort;
  for (const Tiles& slide : tissue.cohort(30, 10)) cohort.insert(cohort.end(), kSlidesPerPatient, slide);
  const Rater rate(summary_of(cohort, tissue.width, kSlidesPerPatient), tissue.width);
  EXPECT_LE(rate.flagged_share(tissue, 10), kMostFalseFlags);
}

TEST(Familiarity, IsNotBlindedByAFewOddTrainingSlides) {
  const Tissue tissue;
  std::vector<Tiles> cohort = tissue.cohort(200, 40);
  for (Tiles& slide : std::span(cohort).first(3)) {
    for (float& value : slide) value *= 1000;
  }
  const Rater rate(summary_of(cohort, tissue.width), tissue.width);
  EXPECT_TRUE(rate(restained(tissue.tiles(kUnseenPatient, 40), 1)).unfamiliar());
}

TEST(Familiarity, IgnoresTheScaleOfFeatures) {
  const Tissue tissue;
  const auto rated_at = [&](float scale) {
    std::vector<Tiles> cohort = tissue.cohort(21, 20);
    for (Tiles& slide : cohort) {
      for (float& value : slide) value = scale * (value + 10);
    }
    const Tiles unseen = cohort.back();
    cohort.pop_back();
    return Rater(summary_of(cohort, tissue.width), tissue.width)(unseen).unfamiliarity;
  };
  for (const float scale : {1e-25F, 1e25F}) EXPECT_NEAR(rated_at(scale), rated_at(1), 1e-4) << scale;
}

TEST(Familiarity, NoticesWhenAConstantChannelMovesFar) {
  const Tissue tissue{.width = 8};
  const auto with_constants = [&](Tiles tiles, float constant) {
    for (size_t i = 0; i < tiles.size(); ++i) {
      if (i % tissue.width >= 3) tiles[i] = constant;
    }
    return tiles;
  };
  std::vector<Tiles> cohort = tissue.cohort(50, 40);
  for (Tiles& slide : cohort) slide = with_constants(slide, 0.1F);
  const Rater rate(summary_of(cohort, tissue.width), tissue.width);
  EXPECT_LT(rate(with_constants(tissue.tiles(kUnseenPatient, 40), 0.1F)).unfamiliarity, 1);
  EXPECT_LT(rate(with_constants(tissue.tiles(kUnseenPatient, 40), 0.101F)).unfamiliarity, 1);
  EXPECT_GT(rate(with_constants(tissue.tiles(kUnseenPatient, 40), 1)).unfamiliarity, 1);
}

TEST(Familiarity, AgreesAcrossDevicesAndSurvivesHugeFeatures) {
  const Tissue tissue{.width = 256};
  const StateDict summary = summary_of(tissue.cohort(30, 40), tissue.width);
  const Tiles usual = tissue.tiles(kUnseenPatient, 200);
  const double expected = Rater(summary, tissue.width, Device::reference())(usual).unfamiliarity;
  Tiles one_huge_value = usual;
  one_huge_value[5] = std::numeric_limits<float>::max();

  for (const Precision precision : {Precision::kFloat32, Precision::kInt16}) {
    const Rater rate(summary, tissue.width, Device::cpu(precision));
    EXPECT_NEAR(rate(usual).unfamiliarity, expected, 1e-3);
    for (const Tiles& tiles : {one_huge_value, restained(usual, std::numeric_limits<float>::max())}) {
      const Scores scores = rate(tiles);
      EXPECT_TRUE(scores.unfamiliar());
      EXPECT_TRUE(std::isfinite(scores.unfamiliarity));
      EXPECT_EQ(first_non_finite(scores.tile_unfamiliarity), -1);
    }
  }
}

TEST(Familiarity, GivesNoSummaryWithoutGroundsForALimit) {
  const Tissue tissue;
  EXPECT_TRUE(summary_of({}, tissue.width).tensors.empty());
  EXPECT_TRUE(summary_of(tissue.cohort(12, 10), tissue.width, /*slides_per_patient=*/3).tensors.empty());
  EXPECT_TRUE(summary_of(std::vector(10, Tiles(tissue.width, 0.1F)), tissue.width).tensors.empty());
  EXPECT_FALSE(summary_of(tissue.cohort(5, 1), tissue.width).tensors.empty());
}

TEST(Familiarity, KeepsFewDirectionsOfATinyCohort) {
  const Tissue tissue;
  EXPECT_EQ(summary_of(tissue.cohort(6, 4), tissue.width).tensors.at("directions").shape, (Shape{1, tissue.width}));
}

TEST(Familiarity, ReadsABoundedSampleOnceAndRepeatsItself) {
  const Tissue tissue;
  // Patient 0 has most of the slides, and must not crowd out the others.
  constexpr int kOtherPatients = 100;
  std::vector<TrainingSlide> slides(5000, {.tiles = 2, .patient = 0});
  for (int i = 0; i < kOtherPatients; ++i) slides[i].patient = i + 1;
  std::vector<int> reads(slides.size());
  const Device device = Device::cpu();
  const auto features = [&](size_t slide) {
    ++reads[slide];
    return as_bag(device, tissue.tiles(slide, 2), tissue.width);
  };
  const StateDict summary = summarise_features(slides, features);
  EXPECT_EQ(std::ranges::max(reads), 1);
  EXPECT_EQ(std::accumulate(reads.begin(), reads.end(), 0), 1024);
  EXPECT_EQ(std::accumulate(reads.begin(), reads.begin() + kOtherPatients, 0), kOtherPatients);
  EXPECT_EQ(fingerprint(summarise_features(slides, features)), fingerprint(summary));
}

TEST(Familiarity, RefusesDamagedSummariesAndWrongFeatures) {
  const Device device = Device::cpu();
  const std::vector<std::pair<std::string, StoredTensor>> damages = {
      {"p.centre", StoredTensor::from_floats({2}, {1, NAN})},
      {"p.spread", StoredTensor::from_floats({2}, {1, 0})},
      {"p.directions", StoredTensor::from_floats({1, 2}, {1, 1})},
      {"p.directions", StoredTensor::from_floats({}, {1})},
      {"p.tile_limit", StoredTensor::from_floats({1}, {-1})},
      {"p.bag_limits", StoredTensor::from_floats({0}, {})}};
  for (const auto& [name, tensor] : damages) {
    StateDict summary = summary_by_hand();
    summary.tensors[name] = tensor;
    EXPECT_FAILS(Familiarity(device, summary, "p.", 2), "by-hand.safetensors: '" + name);
  }
  EXPECT_FAILS(Familiarity(device, summary_by_hand(), "p.", 3), "by-hand.safetensors");
  EXPECT_FAILS(Familiarity(device, summary_by_hand(), "q.", 2), "by-hand.safetensors");

  Scores scores;
  EXPECT_FAILS(Familiarity(device, summary_by_hand(), "p.", 2).rate(as_bag(device, {1, 2, 3}, 3), scores),
               "tiles of 2 features");
  EXPECT_FAILS(summary_of({{1, NAN}}, 2), "training slide 1 has a NaN");
}

}  // namespace
}  // namespace milgrad
