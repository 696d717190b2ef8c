#include "milgrad/tests/cli/program.h"
#include "milgrad/tools/metrics/metrics_file.h"
#include "milgrad/tools/slide/annotations.h"

namespace milgrad {
namespace {

using Predict = JobTest;

TEST_F(Predict, SlidesFeaturesAndTrainingAgree) {
  ASSERT_TRUE(ends(0, "predict job/slides/slide_016.tiff --model job/run --device cpu --out slide"));
  ASSERT_TRUE(ends(0, "predict job/features/slide_016.h5 --model job/run/model.safetensors --out file"));
  for (const std::string file : {"predictions.csv", "slide_016/tiles.csv", "slide_016/heatmap.png"})
    EXPECT_TRUE(same_file("slide/" + file, "file/" + file)) << file;
  EXPECT_EQ(column("file/predictions.csv", "p_tumor").at("slide_016"),
            column("job/run/predictions.csv", "p_tumor").at("slide_016"));

  const size_t tiles = read_table(here_ / "file/slide_016/tiles.csv", {"x", "y"}).rows.size();
  EXPECT_EQ(read_region(here_ / "file/slide_016/tiles.geojson", GroupRoles({"*=inside"})).area(), tiles * 64 * 64);
}

TEST_F(Predict, EvaluateGivesTrainingsTestFigures) {
  ASSERT_TRUE(ends(0, "predict job/features/slide_009.h5 job/features/slide_01?.h5 --model job/run --out out"));
  ASSERT_TRUE(ends(0, "evaluate out --labels job/labels.csv --annotations job/annotations", "not in the test set: 2"));
  const MetricsFile evaluated(here_ / "out/metrics.json"), trained(here_ / "job/run/metrics.json");
  for (const char* figure :
       {"/threshold", "/test/auc/value", "/test/f1/low", "/test/dice/value", "/test/tile_specificity/value"})
    EXPECT_EQ(evaluated.number(figure), trained.number(figure)) << figure;
  EXPECT_TRUE(ends(2, "evaluate job/run --labels job/labels.csv", "not a folder that `predict` wrote"));
}

TEST_F(Predict, RefusesOtherWeightsAndScales) {
  write_safetensors(here_ / "other.safetensors", Encoder::seeded_weights("resnet18", 2));
  const std::string extract = "extract job/slides/slide_001.tiff --encoder resnet18 --tile-size 64 ";
  ASSERT_TRUE(ends(0, extract + "--weights other.safetensors --mpp 2 --out other"));
  ASSERT_TRUE(ends(0, extract + "--weights job/encoder.safetensors --mpp 2.5 --out coarse"));
  EXPECT_TRUE(ends(1, "predict other --model job/run --out out", "made with weights"));
  EXPECT_TRUE(ends(1, "predict job/slides --weights other.safetensors --model job/run --out out", "made with weights"));
  EXPECT_FALSE(exists(here_ / "out/predictions.csv"));
  EXPECT_TRUE(ends(1, "predict coarse job/features/slide_002.h5 --model job/run --out out", "µm/px 2.5 instead of 2"));
  EXPECT_THAT(column("out/predictions.csv", "prediction"), testing::ElementsAre(testing::Key("slide_002")));
  EXPECT_TRUE(ends(2, "predict job/features --model job/run --out out", "--overwrite"));
}

TEST_F(Predict, ACheckpointTakesSlidesOnlyWithTheUsersWord) {
  ASSERT_TRUE(ends(0, "weights convert job/run/folds/fold1.safetensors --clam-names --out head.pt"));
  const std::string predict = "predict job/slides/slide_001.tiff --model head.pt --out out";
  EXPECT_TRUE(ends(2, predict, "state --encoder"));
  EXPECT_TRUE(ends(2, predict + kEncoderOptions, "--input-size"));
  EXPECT_TRUE(ends(0, predict + kEncoderOptions + " --input-size 64", "could not be checked"));
}

TEST_F(Predict, TheInputSizeIsPartOfTheFeaturesIdentity) {
  const std::string extract = "extract job/slides --out resized" + kEncoderOptions;
  ASSERT_TRUE(ends(0, extract + " --input-size 56"));
  EXPECT_TRUE(ends(2, extract, "--input-size"));
  EXPECT_TRUE(ends(1, "predict resized --model job/run --out refused", "input size 56 instead of 64"));

  ASSERT_TRUE(ends(0, "train --features resized --labels job/labels.csv --folds 1 --epochs 1 --out run"));
  ASSERT_TRUE(ends(0, "predict job/slides/slide_016.tiff --model run --device cpu --no-maps --out out"));
  EXPECT_EQ(column("out/predictions.csv", "p_tumor").at("slide_016"),
            column("run/predictions.csv", "p_tumor").at("slide_016"));
}

TEST_F(ProgramTest, ClamsCheckpointGivesClamsProbabilities) {
  SKIP_WITHOUT_TEST_DATA();
  const std::string clam = absolute(test_data() / "clam");
  for (const char* bag : {"h5", "pt"}) {
    ASSERT_TRUE(ends(0, fmt::format("predict '{0}/C3L-03262-22.{1}' --model '{0}/lung_sb_legacy.pt' --class-name LUAD "
                                    "--class-name LSCC --out {1}",
                                    clam, bag)));
    EXPECT_NEAR(std::stod(column(fmt::format("{}/predictions.csv", bag), "p_LUAD").at("C3L-03262-22")), 0.99618667,
                1e-5);
  }
}

TEST_F(JobTest, AProfileNamesStagesAndOpsAndATraceHoldsThem) {
  const std::string predict = "predict job/features --model job/run --out out --threads 1 ";
  const Ending ending = run_in(here_, predict + "--profile --trace trace.json");
  for (const char* text : {"\nscore bag ", "\nlimited by: ", "fp32, 1 thread): ", "\ngated_attention "})
    EXPECT_TRUE(ends_with_code(ending, 0, text));
  EXPECT_NE(content_of(here_ / "trace.json").find(R"("name":"matmul","cat":"op")"), std::string::npos);
  EXPECT_TRUE(ends(2, predict + "--trace out", "is a folder"));
}

}  // namespace
}  // namespace milgrad
