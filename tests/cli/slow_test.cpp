// Run by `make test-slow`. They bound the peak memory of the large jobs, at about a quarter more than docs/clam.md
// gives.
#include "milgrad/engine/random.h"
#include "milgrad/tests/cli/program.h"
#include "milgrad/tools/features/feature_file.h"

namespace milgrad {
namespace {

class DISABLED_Slow : public ProgramTest {  // NOLINT(readability-identifier-naming)
 protected:
  // Of a command that must succeed and print `text`.
  double peak_mebibytes(const std::string& arguments, const std::string& text) const {
    const testing::AssertionResult ended =
        ends_with_code(run_in(here_, arguments, "/usr/bin/time -f %M -o .peak"), 0, text);
    require(static_cast<bool>(ended), "{}", ended.message());
    const double peak = std::stod(content_of(here_ / ".peak")) / 1024;
    fmt::print("peak memory: {:.0f} MiB for milgrad {}\n", peak, arguments);
    return peak;
  }
};

TEST_F(DISABLED_Slow, ExtractsAHugeSlide) {
  write_synthetic_slide(
      here_ / "huge.tiff",
      {.tissue_tiles = 5000, .pieces = 25, .file = {.width = 100'000, .height = 100'000, .mpp = 0.5}});
  write_safetensors(here_ / "resnet50.safetensors", Encoder::seeded_weights("resnet50", 1));
  const std::string extract =
      "extract huge.tiff --out features --weights resnet50.safetensors --device cpu --threads 2";
  EXPECT_LT(peak_mebibytes(extract, "1 done"), 240);
  const int64_t tiles = read_feature_header(here_ / "features/huge.h5").tiles;
  fmt::print("{} tiles\n", tiles);
  EXPECT_GE(tiles, 5000);
}

TEST_F(DISABLED_Slow, TrainsOnAHugeBag) {
  std::string labels = "slide_id,label,split\n";
  for (int slide = 0; slide < 4; ++slide) {
    labels += fmt::format("s{},{},{}\n", slide, slide % 2, slide < 2 ? "train" : "val");
    write_features(here_ / fmt::format("features/s{}.h5", slide), {.width = 1024}, [&](const AppendTiles& append) {
      Random random(slide);
      std::vector<float> values(size_t{100} * 1024);
      for (int block = 0; block < (slide == 1 ? 2000 : 1); ++block) {
        for (float& value : values) value = random.uniform();
        append(values, std::vector<TileCorner>(100));
      }
    });
  }
  here_.write("labels.csv", labels);
  const std::string train =
      "train --features features --labels labels.csv --epochs 2 --out run --device cpu --threads 2";
  EXPECT_LT(peak_mebibytes(train, "auc"), 3000);
}

TEST_F(DISABLED_Slow, ExtractsTenTimesTheSlidesInTheSameMemory) {
  write_synthetic_slide(here_ / "slide.tiff", {.tissue_tiles = 30, .file = {.mpp = 2}});
  write_safetensors(here_ / "job/encoder.safetensors", Encoder::seeded_weights("resnet18", 1));
  const auto peak_for = [&](int slides) {
    const std::string folder = fmt::format("in{}", slides);
    create_directory(here_ / folder);
    for (int i = 0; i < slides; ++i) create_symlink(here_ / "slide.tiff", here_ / folder / fmt::format("{}.tiff", i));
    return peak_mebibytes(fmt::format("extract {0} --out {0}-out --threads 2{1}", folder, kEncoderOptions), "done");
  };
  EXPECT_LT(peak_for(200) / peak_for(20), 1.1);
}

TEST_F(DISABLED_Slow, TheDemoFinishesOffline) {
  ASSERT_TRUE(ends(0, "demo", "The encoder was UNTRAINED"));
  EXPECT_GT(read_image(here_ / "demo/untrained/predictions/slide_030/heatmap.png").width, 1000);
}

}  // namespace
}  // namespace milgrad
