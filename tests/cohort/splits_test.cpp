#include "milgrad/tools/cohort/splits.h"

#include <rapidcheck.h>

#include <set>

#include "milgrad/engine/random.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/tools/cohort/classes.h"
#include "milgrad/tools/features/feature_file.h"

namespace milgrad {
namespace {

// Every third patient is positive.
Cohort made_up_cohort(int patients, int sites) {
  Cohort cohort{{"normal", "tumor"}};
  for (int i = 0; i < patients; ++i)
    cohort.slides.push_back({{}, std::to_string(i), std::to_string(i % sites), i % 3 == 0});
  return cohort;
}

TEST(Folds, ValidateEverySlideOnceAndKeepUnitsTogether) {
  EXPECT_TRUE(rc::check([](uint64_t seed, bool by_site) {
    Random random(seed);
    Cohort cohort = made_up_cohort(30 + static_cast<int>(random.below(40)), 7);
    for (int extra = 0; extra < 20; ++extra) {
      cohort.slides.push_back(cohort.slides[random.below(30)]);
      cohort.slides.back().label = static_cast<int>(random.below(2));
    }
    cohort.slides.push_back({.patient = "held out", .subset = Subset::kTest});
    std::multiset<size_t> validated;
    for (const Fold& fold : make_folds(cohort, 5, seed, by_site ? KeepTogether::kSites : KeepTogether::kPatients)) {
      const auto unit = [&](size_t i) { return by_site ? cohort.slides[i].site : cohort.slides[i].patient; };
      std::set<std::string> trained;
      for (const size_t i : fold.train) trained.insert(unit(i));
      for (const size_t i : fold.validation) RC_ASSERT(!trained.contains(unit(i)));
      RC_ASSERT(fold.train.size() + fold.validation.size() == cohort.slides.size() - 1);
      validated.insert(fold.validation.begin(), fold.validation.end());
    }
    for (size_t i = 0; i + 1 < cohort.slides.size(); ++i) RC_ASSERT(validated.count(i) == size_t{1});
  }));
}

TEST(Folds, AreStratifiedAndFollowTheSeed) {
  const Cohort cohort = made_up_cohort(60, 1);
  for (const Fold& fold : make_folds(cohort, 5, 1)) {
    EXPECT_EQ(fold.validation.size(), 12);
    EXPECT_EQ(std::ranges::count_if(fold.validation, [](size_t i) { return i % 3 == 0; }), 4);
  }
  EXPECT_EQ(make_folds(cohort, 1, 1).at(0).validation, make_folds(cohort, 5, 1)[0].validation);
  EXPECT_NE(make_folds(cohort, 5, 2)[0].validation, make_folds(cohort, 5, 1)[0].validation);
}

TEST(Folds, FollowAGivenValidationSetAndRefuseWhatCannotWork) {
  Cohort cohort = made_up_cohort(12, 1);
  EXPECT_FAILS(make_folds(cohort, 5, 0), "class 'tumor' has too few patients outside the test set: 4");
  EXPECT_FAILS(make_folds(cohort, 2, 0, KeepTogether::kSites), "too few sites");
  cohort.slides[0].subset = Subset::kValidation;
  EXPECT_FAILS(make_folds(cohort, 5, 0), "class 'normal' has no validation slide");
  cohort.slides[1].subset = Subset::kValidation;
  EXPECT_THAT(make_folds(cohort, 5, 0),
              testing::ElementsAre(testing::FieldsAre(testing::SizeIs(10), testing::ElementsAre(0, 1),
                                                      testing::ElementsAre(0, 1), "1")));
  cohort.slides.push_back({.patient = "7", .subset = Subset::kTest});
  EXPECT_FAILS(make_folds(cohort, 2, 0), "more than one side (1): 7");
}

TEST(Audit, ReportsShortcutsButNotChance) {
  std::vector<int64_t> tiles(60);
  for (int i = 0; i < 60; ++i) tiles[i] = 100 + i;
  EXPECT_THAT(audit_shortcuts(made_up_cohort(60, 4), tiles), testing::IsEmpty());
  EXPECT_THAT(audit_shortcuts(made_up_cohort(60, 60), tiles), testing::IsEmpty());
  EXPECT_THAT(audit_shortcuts(made_up_cohort(60, 6), {}), testing::ElementsAre(testing::StartsWith("site alone")));
  for (int i = 0; i < 60; i += 3) tiles[i] = 5;
  EXPECT_THAT(audit_shortcuts(made_up_cohort(60, 4), tiles), testing::ElementsAre(testing::HasSubstr("fewer tiles")));
}

TEST(Audit, FindsTheBagSizeShortcutInRealMsiFeatures) {
  SKIP_WITHOUT_TEST_DATA();
  const Cohort cohort =
      read_cohort({test_data() / "tcga-crc-msi/labels.csv"}, list_inputs({test_data() / "tcga-crc-msi"}));
  std::vector<int64_t> tiles(cohort.slides.size());
  for (size_t i = 0; i < tiles.size(); ++i) tiles[i] = read_feature_header(cohort.slides[i].input.path).tiles;
  EXPECT_THAT(audit_shortcuts(cohort, tiles), testing::Contains(testing::StartsWith("bag size alone")));
}

}  // namespace
}  // namespace milgrad
