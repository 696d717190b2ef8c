#include "milgrad/tests/golden/golden.h"

namespace milgrad {
namespace {

using testing::HasSubstr;

// The release chose its thresholds on other scores (see CHANGELOG.md), so classes are not compared where training chose
// one. The probabilities are.
const std::string kPredictedClass = "prediction";

class Recipe : public GoldenTest {
 protected:
  void check_on_features(const std::string& options) const {
    restore({"features", "annotations", "labels.csv"});
    milgrad(kTrainOnFeatures + "--folds 2 --out run " + as_the_release() + options);
    expect_releases("run/history.csv");
    expect_releases("run/predictions.csv", kPredictedClass);
  }

  void check_on_tiles(const std::string& options) const {
    restore({"tiles"});
    write_trunk();
    milgrad(kTrainOnTiles + "--folds 1 --epochs 1 --out run " + options);
    expect_releases("run/history.csv");
    expect_releases("run/predictions.csv", kPredictedClass);
  }
};

TEST_F(Recipe, Abmil) { check_on_features("--recipe abmil"); }
TEST_F(Recipe, ClamSb) { check_on_features("--recipe clam-sb"); }
TEST_F(Recipe, ClamMb) { check_on_features("--recipe clam-mb"); }
TEST_F(Recipe, ClamMbWithOptions) {
  check_on_features("--recipe clam-mb --subtyping --balanced --big --as-published --ranked-tiles 3 --seed 2");
}
TEST_F(Recipe, ClamMixed) { check_on_features("--recipe clam-mixed --annotations annotations"); }
TEST_F(Recipe, MsClam) { check_on_features("--recipe ms-clam --annotations annotations --annotated-share 0.5"); }
TEST_F(Recipe, AttentionContrastive) { check_on_tiles("--recipe attention-contrastive --bag-size 3 --batch 4"); }
TEST_F(Recipe, Attention) { check_on_tiles("--recipe attention --bag-size 3 --batch 4"); }
TEST_F(Recipe, TileBaseline) { check_on_tiles("--recipe tile-baseline --batch 12"); }

using Stored = GoldenTest;

TEST_F(Stored, ModelScoresFeatureFiles) {
  restore({"features", "finished-run"});
  milgrad("predict features --model finished-run/model.safetensors --out new");
  expect_releases("new/predictions.csv");
  expect_releases("new/slide_011/tiles.csv");
}

TEST_F(Stored, ModelScoresASlide) {
  restore({"slides", "finished-run"});
  write_encoder();
  milgrad("predict slides --model finished-run --weights encoder --out new");
  expect_releases("new/predictions.csv");
  expect_releases("new/slide_011/tiles.csv");
}

TEST_F(Stored, ExtractKeepsAFeatureFile) {
  restore({"slides", "features"});
  write_encoder();
  const std::string before = content("features/slide_011.h5");
  milgrad(kExtractSmall + "slides --out features");
  EXPECT_THAT(content("features/status.csv"), HasSubstr("slide_011,kept,"));
  EXPECT_TRUE(content("features/slide_011.h5") == before);
}

TEST_F(Stored, FinishedRunIsOnlyPrintedAgain) {
  restore({"features", "annotations", "labels.csv", "finished-run"});
  const std::string before = content("finished-run/model.safetensors");
  EXPECT_THAT(milgrad(kFinishedRun), HasSubstr("this run is finished"));
  EXPECT_TRUE(content("finished-run/model.safetensors") == before);
}

// The stored fold has seeded weights, so a program that trained it again would predict otherwise.
TEST_F(Stored, UnfinishedRunResumes) {
  restore({"features", "labels.csv", "unfinished-run"});
  milgrad(kUnfinishedRun);
  expect_releases("unfinished-run/history.csv");
  expect_releases("unfinished-run/predictions.csv", kPredictedClass);
}

TEST_F(Stored, UnfinishedTileRunResumesFromItsCheckpoint) {
  restore({"tiles", "unfinished-tile-run"});
  write_trunk();
  milgrad(kUnfinishedTileRun);
  expect_releases("unfinished-tile-run/history.csv");
  expect_releases("unfinished-tile-run/predictions.csv", kPredictedClass);
}

TEST_F(Stored, TileModelScoresTiles) {
  restore({"tiles", "tile-model.safetensors.skeleton"});
  milgrad("predict tiles/test --model tile-model.safetensors --out new");
  expect_releases("new/predictions.csv");
  expect_releases("new/patient_11/tiles.csv");
}

TEST_F(Stored, PredictionsAreEvaluated) {
  restore({"predicted", "annotations", "labels.csv"});
  milgrad("evaluate predicted --labels labels.csv --annotations annotations");
  expect_releases_figures("predicted/metrics.json");
}

// A folder of predictions is tied to its inputs' full paths, so a copy can be overwritten but not resumed.
TEST_F(Stored, PredictionsAreOverwritten) {
  restore({"features", "finished-run", "predicted"});
  milgrad(kStoredPrediction + "--overwrite");
  expect_releases("predicted/predictions.csv");
}

TEST_F(Stored, ATableOfPatientsInItsFoldersIsTheUsersOwn) {
  restore({"features", "annotations", "labels.csv", "finished-run", "predicted"});
  const std::string own = "case_id,prediction,p_normal,p_tumor\n";
  here_.write("predicted/patients.csv", own);
  here_.write("finished-run/patients.csv", own);
  for (const std::string& command : {kStoredPrediction, kFinishedRun})
    EXPECT_THAT(milgrad(command + "--overwrite", "", 2), HasSubstr("patients.csv: is not a file that milgrad wrote"));
}

}  // namespace
}  // namespace milgrad
