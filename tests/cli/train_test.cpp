#include "milgrad/tests/cli/program.h"
#include "milgrad/tools/inference/model_file.h"
#include "milgrad/tools/metrics/metrics_file.h"

namespace milgrad {
namespace {

using Train = JobTest;
const std::string kAsTheJob =
    kTrainCommand + "--features job/features --annotations job/annotations --recipe clam-mixed ";

TEST_F(Train, LearnsTheSlidesAndFindsTheTumor) {
  const MetricsFile metrics(here_ / "job/run/metrics.json");
  EXPECT_EQ(metrics.number("/validation/slides"), 10);
  EXPECT_EQ(metrics.number("/folds/1/test/slides"), 6);
  EXPECT_GE(metrics.number("/test/auc/value"), 0.85);
  EXPECT_GE(metrics.number("/test/tile_specificity/value"), 0.9);
  EXPECT_EQ(metrics.number("/test/dice/slides"), 3);
  const Model model = load_model(here_ / "job/run");
  EXPECT_EQ(model.members(), 2);
  EXPECT_EQ(model.info.threshold, metrics.number("/threshold"));
}

TEST_F(Train, ResumesFromFinishedFoldsWithTheSameResult) {
  copy("job/run/settings.json", "run/settings.json");
  copy("job/run/folds/fold1.safetensors", "run/folds/fold1.safetensors");
  const auto written = last_write_time(here_ / "run/folds/fold1.safetensors");
  ASSERT_TRUE(ends(0, kAsTheJob + "--out run"));
  EXPECT_EQ(last_write_time(here_ / "run/folds/fold1.safetensors"), written);
  for (const std::string file : {"model.safetensors", "predictions.csv", "metrics.json", "history.csv"})
    EXPECT_TRUE(same_file("run/" + file, "job/run/" + file)) << file;
}

TEST_F(Train, NeverOverwritesUnasked) {
  copy("job/run", "run");
  EXPECT_TRUE(ends(0, kAsTheJob + "--out run", "is finished"));
  EXPECT_TRUE(ends(2, kAsTheJob + "--out run --seed 2", "--seed 1 instead of 2"));
  EXPECT_TRUE(ends(2, "predict job/features --model run --out run --overwrite", "milgrad train"));
  EXPECT_TRUE(same_file("run/predictions.csv", "job/run/predictions.csv"));
  EXPECT_TRUE(ends(0, kAsTheJob + "--out run --seed 2 --overwrite"));
  EXPECT_FALSE(same_file("run/model.safetensors", "job/run/model.safetensors"));
}

TEST_F(Train, OnlyTrainingSlidesAnnotationsChangeTheModel) {
  copy("job/annotations", "moved");
  const auto model_without = [&](const std::string& slide) {
    remove(here_ / "moved" / (slide + ".xml"));
    EXPECT_TRUE(ends(0,
                     kTrainCommand + "--features job/features --annotations moved --recipe clam-mixed --out " + slide,
                     "without one"));
    return slide + "/model.safetensors";
  };
  EXPECT_TRUE(same_file(model_without("slide_016"), "job/run/model.safetensors"));
  EXPECT_FALSE(same_file(model_without("slide_002"), "job/run/model.safetensors"));
}

TEST_F(Train, AccountsForEveryAnnotation) {
  const std::string train =
      "train --labels job/labels.csv --features job/features --folds 1 --epochs 1 --overwrite --out run ";
  here_.write("partly.txt", "slide_002\nslide_004\n");
  EXPECT_TRUE(ends(0, train + "--annotations job/annotations --partly-annotated partly.txt",
                   "partly annotated (2): slide_002, slide_004"));
  EXPECT_TRUE(ends(0, train + "--annotations job/annotations --recipe clam-sb", "not trained on"));
  EXPECT_TRUE(ends(0, train + "--annotations job/annotations --recipe abmil", "not trained on"));
  EXPECT_TRUE(ends(2, train + "--recipe ms-clam", "needs --annotations"));
  EXPECT_TRUE(ends(2, train + "--annotations job/annotations --batch 4", "--batch is not for the recipe ms-clam"));
  copy("job/annotations/slide_002.xml", "misnamed/other.xml");
  EXPECT_TRUE(ends(1, train + "--annotations misnamed", "match none of the slides (1): other.xml"));
}

TEST_F(Train, NamesBadInputBeforeItStarts) {
  copy("job/features", "features");
  copy("job/features/slide_001.h5", "features/stray.h5");
  const std::string train = "train --labels job/labels.csv --features features --epochs 1 --out run ";
  EXPECT_TRUE(ends(1, train + "--folds 6", "slides in no row (1): stray"));
  EXPECT_TRUE(ends(1, train + "--folds 6", "too few patients"));
  EXPECT_TRUE(ends(2, train + "--map tumor=a --map normal=b", "--positive"));

  for (const std::string slide : {"slide_016", "slide_003"}) {  // A test slide, then a training slide.
    const std::filesystem::path path = here_ / "features" / (slide + ".h5");
    std::vector<float> values(read_feature_header(path).tiles * 512);
    read_features(path, values);
    const std::string whole = content_of(path);
    std::string bytes = whole;
    const float nan = NAN;
    bytes.replace(bytes.find({reinterpret_cast<const char*>(values.data()), 64}), 4,
                  reinterpret_cast<const char*>(&nan), 4);
    write_whole(path, bytes);
    EXPECT_TRUE(ends(1, train, slide + ".h5"));
    EXPECT_FALSE(exists(here_ / "run/folds"));
    write_whole(path, whole);
  }
  ASSERT_TRUE(ends(0,
                   "extract job/slides/slide_001.tiff --out coarse --encoder resnet18 --weights "
                   "job/encoder.safetensors --mpp 4 --tile-size 64"));
  write_whole(here_ / "features/slide_001.h5", content_of(here_ / "coarse/slide_001.h5"));
  EXPECT_TRUE(ends(1, train, "µm/px 4 instead of 2"));
}

TEST_F(Train, TakesThreeClassesWithEachPlainRecipe) {
  std::string table = "slide_id,grade\n";
  for (int i = 1; i <= 16; ++i) table += fmt::format("slide_{:03},G{}\n", i, i % 3);
  here_.write("grades.csv", table);
  for (const std::string recipe : {"abmil", "clam-sb", "clam-mb"}) {
    ASSERT_TRUE(ends(
        0, fmt::format("train --features job/features --labels grades.csv --label-column grade --folds 2 --epochs 1 "
                       "--subtyping --balanced --recipe {0} --out {0}",
                       recipe)));
    ASSERT_TRUE(ends(0, fmt::format("predict job/features/slide_001.h5 --model {0} --out {0}-out", recipe)));
    double total = 0;
    for (const char* name : {"p_G0", "p_G1", "p_G2"})
      total += std::stod(column(recipe + "-out/predictions.csv", name)["slide_001"]);
    EXPECT_NEAR(total, 1, 1e-6);
  }
}

TEST_F(Train, ThePaperTableAveragesItsRuns) {
  ASSERT_TRUE(
      ends(0,
           "table mixed-supervision --features job/features --labels job/labels.csv --annotations job/annotations "
           "--folds 1 --epochs 1 --seeds 2 --more-rows --out table",
           "| MS-CLAM, 80 % |"));
  const auto auc = [&](int seed) {
    return MetricsFile(here_ / fmt::format("table/mixed-50-seed{}/metrics.json", seed)).number("/test/auc/value");
  };
  EXPECT_THAT(content_of(here_ / "table/table.md"),
              testing::HasSubstr(fmt::format("| mixed, 50 % | {:.3f} ± {:.3f} |", (auc(1) + auc(2)) / 2,
                                             std::abs(auc(1) - auc(2)) / std::sqrt(2))));
}

}  // namespace
}  // namespace milgrad
