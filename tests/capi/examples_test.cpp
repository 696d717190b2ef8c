#include "milgrad/tests/cli/program.h"
#include "milgrad/tools/pipeline/feature_training.h"

namespace milgrad {
namespace {

class Examples : public JobTest {
 protected:
  testing::AssertionResult prints(const std::string& command, const std::string& text, int code = 0) const {
    const std::string line = fmt::format("cd '{}' && PATH='{}/examples':$PATH XDG_CACHE_HOME=$PWD {} >.output 2>&1",
                                         here_.path().string(), MILGRAD_BUILD, command);
    const int status = std::system(line.c_str());
    return ends_with_code({WIFEXITED(status) ? WEXITSTATUS(status) : -1, content_of(here_ / ".output")}, code, text);
  }

  // 60 bags of noise, of which the last 20 are for testing. In every second one, five tiles stand out.
  void write_planted_bags() const {
    constexpr int64_t kTiles = 40, kWidth = 16;
    std::string labels = "slide_id,label,split\n";
    Random random(1);
    for (int slide = 0; slide < 60; ++slide) {
      std::vector<float> values(kTiles * kWidth);
      for (float& value : values) value = random.normal();
      std::vector<TileCorner> corners(kTiles);
      for (int64_t tile = 0; tile < kTiles; ++tile) {
        corners[tile] = {tile % 8 * 256, tile / 8 * 256};
        if (slide % 2 == 1 && tile < 5) values[tile * kWidth] += 6;
      }
      write_features(here_ / fmt::format("bags/s{}.h5", slide), {.width = kWidth, .tile_extent = 256},
                     [&](const AppendTiles& append) { append(values, corners); });
      labels += fmt::format("s{},{},{}\n", slide, slide % 2, slide < 40 ? "train" : "test");
    }
    here_.write("bags.csv", labels);
  }

  void from_gradient_check_to_heatmap(const std::string& program, const std::string& recipe,
                                      const std::string& options) const {
    ASSERT_TRUE(prints(program + " gradcheck " + recipe, "1 checked, 0 failed"));
    write_planted_bags();
    ASSERT_TRUE(prints(fmt::format("{} train --features bags --labels bags.csv --folds 2 --recipe {} {} --out run",
                                   program, recipe, options),
                       "report: run/report.html"));
    EXPECT_GT(MetricsFile(here_ / "run/metrics.json").number("/test/auc/value"), 0.95);
    EXPECT_THAT(content_of(here_ / "run/report.html"), testing::HasSubstr("<pre>" + program + " train"));
    ASSERT_TRUE(prints(program + " predict bags/s59.h5 --model run --out out", "1 done"));
    EXPECT_EQ(column("out/predictions.csv", "p_1").at("s59"), column("run/predictions.csv", "p_1").at("s59"));
    EXPECT_GT(read_image(here_ / "out/s59/heatmap.png").width, 360);
  }
};

TEST_F(Examples, FocalLossTrainsAModelThatTheCommandLineRuns) {
  ASSERT_TRUE(prints("focal_loss job/features job/labels.csv run", "12 probes: 0 wrong"));
  EXPECT_TRUE(ends(0, "predict job/features/slide_016.h5 --model run --out out"));
}

TEST_F(Examples, ACustomKernelPassesItsCheck) { EXPECT_TRUE(prints("custom_kernel", "agrees to")); }

TEST_F(Examples, ANewHeadGoesFromGradientCheckToHeatmap) {
  from_gradient_check_to_heatmap("top_k_head", "top-k", "--top-tiles 3");
  EXPECT_EQ(read_safetensors(here_ / "run/model.safetensors").metadata.at("head.option.top-tiles"), "3");
  EXPECT_THAT(content_of(here_ / "out/s59/tiles.csv"), testing::StartsWith("x,y,tile_probability\n"));
}

TEST_F(Examples, ABatchLossGoesFromGradientCheckToHeatmap) {
  from_gradient_check_to_heatmap("contrastive_loss", "supervised-contrastive", "--epochs 30");
  EXPECT_TRUE(ends(0, "predict bags/s59.h5 --model run --out stock"));
}

TEST_F(Examples, CPredicts) {
  EXPECT_TRUE(prints("predict job/run job/slides/slide_016.tiff", "slide_016.tiff: tumor, p = 0."));
  EXPECT_TRUE(prints("predict job/run absent.svs", "absent.svs: no such", 2));
}

TEST_F(Examples, ThePythonInTheDocsPredicts) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "Python can't load a library that needs the sanitizer's runtime";
#endif
  const std::string page = content_of("docs/c-api.md");
  const size_t start = page.find("```python\n") + 10;
  here_.write("predict.py", page.substr(start, page.find("```", start) - start));
  copy("job/run/model.safetensors", "model.safetensors");
  copy("job/slides/slide_016.tiff", "slide.svs");
  EXPECT_TRUE(prints("LD_LIBRARY_PATH='" MILGRAD_BUILD "/installed/lib' python3 predict.py", "1 [0."));
}

TEST_F(Examples, ARunIsNotResumedWithAnotherLoss) {
  const auto train_with = [&](const char* out, const Loss& loss) {
    train_on_features({.out = here_ / out, .labels = {here_ / "job/labels.csv"}, .folds = 1, .epochs = 1},
                      {.features = here_ / "job/features", .losses = {.slide_loss = loss}}, {});
  };
  const Loss doubled = [](const Tensor& logits, const Tensor& labels) { return 2 * cross_entropy(logits, labels); };
  train_with("usual", {});
  train_with("doubled", doubled);
  EXPECT_FALSE(same_file("usual/model.safetensors", "doubled/model.safetensors"));
  EXPECT_NO_THROW(train_with("doubled", doubled));
  EXPECT_FAILS(train_with("doubled", cross_entropy), "slide loss");
  EXPECT_FAILS(train_with("doubled", {}), "slide loss");
  EXPECT_FAILS(train_with("usual", doubled), "slide loss");
}

using Checks = ProgramTest;

TEST_F(Checks, GradcheckPrintsARowForEachName) {
  EXPECT_TRUE(ends(0, "gradcheck nt_xent", "2 checked, 0 failed"));
  EXPECT_TRUE(ends(0, "gradcheck clam-sb", "1 checked, 0 failed"));
  EXPECT_TRUE(ends(2, "gradcheck nothing-of-the-kind", "nothing is named"));
}

TEST_F(Checks, DoctorSaysWhyThereIsNoGpu) {
  EXPECT_TRUE(ends_with_code(run_in(here_, "doctor --device cuda", "CUDA_VISIBLE_DEVICES="), 1, "unavailable: "));
  EXPECT_THAT(content_of(here_ / ".output"), testing::HasSubstr("int16     every op agrees"));
}

}  // namespace
}  // namespace milgrad
