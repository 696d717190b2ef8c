#include "milgrad/tools/report/heat_layer.h"

#include "milgrad/tests/support/files.h"

namespace milgrad {
namespace {

using testing::ElementsAre;
using testing::FloatEq;

constexpr int kPlainlyVisible = 120, kHardlyVisible = 25;  // Opacities, of 255.

TEST(HeatLayer, EvidenceIsAShareOfTheSlidesAndTheLegendEndsAtTheTopTile) {
  const HeatLayer layer = class_evidence_layer({1600, 100, -300, 1e-20}, "tumor");
  EXPECT_THAT(layer.values, ElementsAre(FloatEq(80), FloatEq(5), FloatEq(-15), 0));
  EXPECT_THAT(layer.scale.ticks(), ElementsAre("-80%", "-0.5%", "0", "+0.5%", "+80%"));
  // Each tick's value has the shade that lies over it.
  EXPECT_EQ(layer.scale.shade(-80), 0);
  EXPECT_EQ(layer.scale.shade(-0.5), kTopShade / 4);
  EXPECT_EQ(layer.scale.shade(0), kTopShade / 2);
  EXPECT_EQ(layer.scale.shade(0.5), 3 * kTopShade / 4);
  EXPECT_EQ(layer.scale.shade(80), kTopShade);
}

TEST(HeatLayer, ALesionShowsBesideATileAThousandTimesAsStrong) {
  const HeatLayer layer = class_evidence_layer({50'000, 500, 50, 5, 0.5}, "tumor");
  for (int tile = 0; tile < 4; ++tile) {
    EXPECT_GE(layer.tint(layer.values[tile]).opacity, kPlainlyVisible) << tile;
    EXPECT_GT(layer.scale.shade(layer.values[tile]), layer.scale.shade(layer.values[tile + 1])) << tile;
  }
  EXPECT_EQ(layer.tint(layer.values[4]).opacity, 0);
}

TEST(HeatLayer, TheBestTileOfANormalSlideIsQuiet) {
  std::vector<float> evidence(200, -5);
  evidence[0] = 1.2;
  const HeatLayer layer = class_evidence_layer(evidence, "tumor");
  EXPECT_LT(layer.tint(layer.values[0]).opacity, kHardlyVisible);
  EXPECT_LT(layer.tint(layer.values[1]).opacity, kHardlyVisible);
}

TEST(HeatLayer, SharesStayWithinAHundredPercentWhenThereIsLittleEvidence) {
  for (const float value : {0.0F, 1e-3F}) {
    const HeatLayer layer = class_evidence_layer(std::vector<float>(100, value), "tumor");
    EXPECT_EQ(layer.scale.ticks().back(), "+100%") << value;
    EXPECT_EQ(layer.tint(layer.values[0]).opacity, 0) << value;
  }
}

TEST(HeatLayer, ANumbersEvidenceKeepsItsUnitAndItsColoursDoNotDependOnIt) {
  const HeatLayer years = number_evidence_layer({24, -8, 1, 0}, "age", 10);
  const HeatLayer months = number_evidence_layer({288, -96, 12, 0}, "age", 120);
  EXPECT_THAT(years.values, ElementsAre(6, -2, 0.25, 0));
  for (int tile = 0; tile < 4; ++tile)
    EXPECT_EQ(years.scale.shade(years.values[tile]), months.scale.shade(months.values[tile])) << tile;
  EXPECT_GE(years.tint(6).opacity, kPlainlyVisible);
  EXPECT_EQ(years.tint(0.25).opacity, 0);
}

TEST(HeatLayer, AttentionIsAPercentileAndUnfamiliarityShowsFromItsLimit) {
  EXPECT_THAT(attention_layer({7, -300, 0.1, 0.1}).values, ElementsAre(87.5, 12.5, 50, 50));
  const HeatLayer layer = unfamiliarity_layer({0.8, 1.2, 40});
  EXPECT_EQ(layer.tint(0.8).opacity, 0);
  EXPECT_GE(layer.tint(1.2).opacity, kPlainlyVisible);
  EXPECT_THAT(layer.scale.ticks(), ElementsAre("0", "1", "40"));
}

TEST(HeatLayer, AValueThatIsNotFiniteIsRefused) {
  EXPECT_FAILS(attention_layer({0, NAN}), "attention is not finite");
  EXPECT_FAILS(class_evidence_layer({INFINITY}, "tumor"), "evidence is not finite");
  EXPECT_FAILS(unfamiliarity_layer({NAN}), "unfamiliarity is not finite");
}

TEST(HeatLayer, NumbersHaveNoExponent) {
  EXPECT_EQ(plain_number(0.0000234, 2), "0.000023");
  EXPECT_EQ(plain_number(-9.97, 2), "-10");
  EXPECT_EQ(plain_number(1200.4, 2), "1200");
}

}  // namespace
}  // namespace milgrad
