#include "milgrad/tools/targets/decisions.h"

#include "milgrad/engine/random.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/tools/targets/classes.h"

namespace milgrad {
namespace {

// 60 patients, dealt to the folds in turn, whose probabilities follow their labels loosely.
struct Decided {
  Cohort cohort{{"normal", "tumor"}};
  Findings findings;

  Decided(size_t folds, const std::function<double(size_t patient, double probability)>& change,
          bool calibrate = false) {
    Random random(1);
    findings.slides.folds.resize(folds);
    for (size_t i = 0; i < 60; ++i) {
      const int label = i < 30 ? 0 : 1;
      cohort.slides.push_back({.patient = fmt::format("{:02}", i), .label = label});
      const double probability = change(i, 0.3 * label + 0.7 * random.uniform());
      findings.slides.folds[i % folds].validation.push_back({i, {1 - probability, probability}});
    }
    findings.cases = as_cases(findings.slides, cohort);
    decide_out_of_fold(findings, cohort, class_tools(), {.calibrate = calibrate});
  }

  const SlideResult& patient(size_t fold, size_t place) const { return findings.slides.folds[fold].validation[place]; }
};

double unchanged(size_t /*patient*/, double probability) { return probability; }

TEST(Decisions, AFoldHasNoSayInItsOwnThreshold) {
  const Decided before(5, unchanged);
  const Decided after(5, [](size_t patient, double probability) {
    return patient % 5 == 0 && patient > 0 ? 1 - probability : probability;
  });
  EXPECT_EQ(after.patient(0, 0).threshold, before.patient(0, 0).threshold);
  EXPECT_NE(after.patient(1, 0).threshold, before.patient(1, 0).threshold);
}

TEST(Decisions, CalibrationLeavesThePooledAucAsItWas) {
  const auto figures = [](const Decided& run) {
    return class_tools().measure(run.findings.slides.of(ScoredSet::kValidation), run.cohort).values(std::vector(60, 1));
  };
  const std::vector<double> raw = figures(Decided(7, unchanged));
  const std::vector<double> calibrated = figures(Decided(7, unchanged, /*calibrate=*/true));
  EXPECT_EQ(calibrated[0], raw[0]);
  EXPECT_LT(calibrated[2], raw[2]) << "the Brier score";
}

TEST(Decisions, NorHasAPatientOfASingleFold) {
  const Decided before(1, unchanged);
  int others_changed = 0;
  for (size_t moved = 0; moved < 60; ++moved) {
    const Decided after(
        1, [&](size_t patient, double probability) { return patient == moved ? 1 - probability : probability; });
    EXPECT_EQ(after.patient(0, moved).threshold, before.patient(0, moved).threshold);
    const size_t next = (moved + 1) % 60;
    if (after.patient(0, next).threshold != before.patient(0, next).threshold) ++others_changed;
  }
  EXPECT_GT(others_changed, 0);
}

}  // namespace
}  // namespace milgrad
