// A figure or a map is what it says it is.

#include "milgrad/engine/ops.h"
#include "milgrad/tests/cli/bags.h"
#include "milgrad/tools/inference/model_file.h"
#include "milgrad/tools/pipeline/feature_training.h"
#include "milgrad/tools/slide/annotation_formats.h"
#include "milgrad/tools/slide/annotations.h"

namespace milgrad {
namespace {

using Figures = JobTest;
using testing::HasSubstr;
using testing::Not;

// The job's slides from `first` to `last`, without their split or patients.
std::string plain_labels(int first, int last) {
  std::string table = "slide_id,label\n";
  for (int i = first; i <= last; ++i) table += fmt::format("slide_{:03},{}\n", i, i % 2 == 0 ? "tumor" : "normal");
  return table;
}

TEST_F(Figures, TrainingSlidesAreNeverCountedAsTest) {
  copy("job/run/model.safetensors", "alone.safetensors");
  ASSERT_TRUE(ends(0, "predict job/features --model alone.safetensors --no-maps --out out"));
  here_.write("trained.csv", plain_labels(1, 10));
  EXPECT_TRUE(ends(1, "evaluate out --labels trained.csv", "the model was trained on all 10 of these slides"));
  EXPECT_FALSE(exists(here_ / "out/metrics.json"));

  here_.write("all.csv", plain_labels(1, 16));
  ASSERT_TRUE(ends(0, "evaluate out --labels all.csv", "trained on them or on their patients (10)"));
  EXPECT_THAT(content_of(here_ / "out/metrics.json"), HasSubstr("other slides of these patients could not be checked"));
  const MetricsFile metrics(here_ / "out/metrics.json");
  EXPECT_EQ(metrics.number("/test/slides"), 6);
  EXPECT_EQ(metrics.number("/test/auc/value"), MetricsFile(here_ / "job/run/metrics.json").number("/test/auc/value"));
}

TEST_F(Figures, NorAreOtherSlidesOfTrainingPatients) {
  const std::string patient = column("job/run/predictions.csv", "case_id").at("slide_001");
  here_.write("labels.csv",
              "slide_id,label,patient\nslide_011,normal," + patient + "\nslide_013,normal,b\nslide_014,tumor,c\n");
  ASSERT_TRUE(ends(0, "predict job/features/slide_01[134].h5 --model job/run --no-maps --out out"));
  EXPECT_TRUE(ends(0, "evaluate out --labels labels.csv", "on their patients (1): slide_011"));
  for (const char* file : {"job/run/model.safetensors", "out/trained_on.json", "out/settings.json"}) {
    const std::string bytes = content_of(here_ / file);
    EXPECT_EQ(bytes.find("slide_001"), bytes.npos) << file;
    EXPECT_EQ(bytes.find(patient), bytes.npos) << file;
  }
}

TEST_F(Figures, AModelThatDoesntRememberIsCheckedByItsRunOrSaysSo) {
  Model model = load_model(here_ / "job/run");
  model.trained_on = {};
  save_model(here_ / "old/model.safetensors", model);
  here_.write("all.csv", plain_labels(1, 16));
  const auto evaluate = [&] {
    EXPECT_TRUE(ends(0, "predict job/features --model old --no-maps --out out --overwrite"));
    return run_in(here_, "evaluate out --labels all.csv");
  };
  EXPECT_TRUE(ends_with_code(evaluate(), 0, "test (16 slides, which could not be checked against the model's"));
  EXPECT_THAT(content_of(here_ / "out/metrics.json"), HasSubstr(R"("test_is_unseen": false)"));
  copy("job/run/predictions.csv", "old/predictions.csv");
  EXPECT_TRUE(ends_with_code(evaluate(), 0, "test (6 slides)"));

  ASSERT_TRUE(ends(0,
                   "predict job/features --model job/run/folds/fold1.safetensors --class-name normal --class-name "
                   "tumor --no-maps --out fold"));
  EXPECT_TRUE(ends(0, "evaluate fold --labels all.csv", "test (6 slides)"));
}

TEST_F(Figures, NothingIsClaimedOfPatientsWhoAreNotKnown) {
  here_.write("labels.csv", plain_labels(1, 16));
  ASSERT_TRUE(ends(0, "train --features job/features --labels labels.csv --folds 2 --epochs 1 --out run",
                   "the patients of 16 slides are not known"));
  const std::string claim = "No patient";
  EXPECT_THAT(content_of(here_ / "job/run/report.html"), HasSubstr(claim));
  EXPECT_THAT(content_of(here_ / "run/report.html"), Not(HasSubstr(claim)));
  EXPECT_THAT(content_of(here_ / "run/report.html"), Not(HasSubstr("of 16 patients")));
}

TEST_F(Figures, PlainClamGivesNoTileProbabilitiesAndNoRegionsOnNormalSlides) {
  ASSERT_TRUE(
      ends(0, "train --device cpu --features job/features --labels job/labels.csv --folds 2 --rate 0.001 --out run"));
  ASSERT_TRUE(ends(0, "predict job/features/slide_01[1-6].h5 --model run --out out"));
  EXPECT_THAT(content_of(here_ / "out/slide_012/tiles.csv"), Not(HasSubstr("tile_probability")));
  EXPECT_THAT(content_of(here_ / "out/slide_012/index.html"), Not(HasSubstr("Tile probability")));
  ASSERT_TRUE(ends(0, "predict job/features/slide_012.h5 --model job/run --out annotated"));
  EXPECT_THAT(content_of(here_ / "annotated/slide_012/tiles.csv"), HasSubstr("tile_probability"));
  int on_normal = 0;
  int on_tumor = 0;
  for (int slide = 11; slide <= 16; ++slide) {
    const int regions = read_shapes(here_ / fmt::format("out/slide_{:03}/regions.geojson", slide)).size();
    if (slide % 2 == 0) {
      on_tumor += regions;
    } else {
      on_normal += regions;
    }
  }
  EXPECT_EQ(on_normal, 0);
  EXPECT_GE(on_tumor, 1);
}

TEST_F(Figures, OutlinesOffTheSlideAreAnErrorAndNotADiceOfZero) {
  copy("job/annotations", "outlines");
  write_asap(here_ / "outlines/slide_016.xml",
             std::vector<DrawnShape>{{"tumor", {{{9e4, 9e4}, {99e3, 9e4}, {99e3, 99e3}, {9e4, 99e3}}}}});
  const std::string cause = "outlines/slide_016.xml: its outlines lie off the slide";
  EXPECT_TRUE(ends(1, kTrainCommand + "--features job/features --annotations outlines --out run", cause));
  EXPECT_TRUE(ends(1, "extract job/slides/slide_016.tiff --roi outlines --out features" + kEncoderOptions, cause));
  ASSERT_TRUE(ends(0, "predict job/features/slide_01?.h5 --model job/run --out out"));
  EXPECT_TRUE(ends(1, "evaluate out --labels job/labels.csv --annotations outlines", cause));
}

TEST_F(ProgramTest, ALossWithNoGradientIsRefused) {
  write_bags(here_, {9, 9, 9, 9}, 4);
  const TrainOptions options{
      .out = here_ / "run", .labels = {here_ / "bags.csv"}, .folds = 2, .epochs = 1, .compute = {"cpu"}};
  const Loss zero = [](const Tensor& logits, const Tensor& /*labels*/) { return sum(logits * 0.0); };
  EXPECT_FAILS(train_on_features(options, {.features = here_ / "bags", .losses = {.slide_loss = zero}}, {}),
               "the slide loss has no gradient");
  EXPECT_FAILS(train_on_features(options, {.features = here_ / "bags", .losses = {.tile_loss = zero}}, {}),
               "the tile loss has no gradient");
  EXPECT_FALSE(exists(here_ / "run/model.safetensors"));
}

TEST_F(ProgramTest, WhatCouldNotBeCheckedIsInTheOutputs) {
  write_bags(here_, {9, 9, 9, 9}, 4);
  ASSERT_TRUE(ends(0, kTrainOnBags + " --out run"));
  for (const char* name : {"0", "1"}) copy(fmt::format("bags/s{}.h5", name), fmt::format("new/n{}.h5", name));
  here_.write("new.csv", "slide_id,label\nn0,0\nn1,1\n");
  ASSERT_TRUE(ends(0, "predict new --model run --out out"));
  ASSERT_TRUE(ends(0, "evaluate out --labels new.csv"));
  for (const char* file : {"run/metrics.json", "run/report.html", "out/status.csv", "out/index.html",
                           "out/n0/index.html", "out/metrics.json", "out/report.html"}) {
    EXPECT_NE(content_of(here_ / file).find("tile size could not be checked"), std::string::npos) << file;
  }
}

}  // namespace
}  // namespace milgrad
