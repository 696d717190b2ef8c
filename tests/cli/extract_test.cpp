#include "milgrad/tests/cli/program.h"
#include "milgrad/tools/features/feature_file.h"
#include "milgrad/tools/slide/tiles.h"

namespace milgrad {
namespace {

using Extract = JobTest;
using testing::HasSubstr;

std::vector<float> features_in(const std::filesystem::path& path) {
  const FeatureHeader header = read_feature_header(path);
  std::vector<float> values(header.tiles * header.width);
  read_features(path, values);
  return values;
}

TEST_F(Extract, EachRowIsTheTileAtItsCoordinates) {
  // Small tiles on more workers than cores, so that many batches finish out of order.
  ASSERT_TRUE(ends(0,
                   "extract job/slides/slide_00[12].tiff --out out --threads 5 --device cpu --precision fp32 "
                   "--encoder resnet18 --weights job/encoder.safetensors --mpp 2 --tile-size 16"));
  const std::filesystem::path file = here_ / "out/slide_002.h5";
  const std::vector<TileCorner> corners = read_corners(file, read_feature_header(file));
  const std::vector<float> features = features_in(file);
  const Slide slide(here_ / "job/slides/slide_002.tiff");
  TileReader reader(slide, tiling_at_mpp(slide, 2, 16));
  const Encoder encoder(Device::cpu(), "resnet18", Encoder::seeded_weights("resnet18", 1));
  Encoder::Lane lane(encoder, 16);
  ASSERT_GT(std::ssize(corners), lane.capacity());
  for (size_t i = 0; i < corners.size(); i += 37) {
    const Point corner{corners[i][0], corners[i][1]};
    reader.read({&corner, 1}, lane.pixels());
    std::vector<float> alone(512);
    lane.encode(1, alone.data());
    EXPECT_THAT(std::vector(&features[i * 512], &features[i * 512] + 512),
                testing::Pointwise(testing::FloatNear(1e-3), alone));
  }
}

TEST_F(Extract, ACorruptSlideFailsAlone) {
  copy("job/slides/slide_001.tiff", "in/a.tiff");
  here_.write("in/b.svs", "not a slide");
  copy("job/slides/slide_002.tiff", "in/c.tiff");
  write_pyramid(here_ / "in/glass.tiff", {.width = 512, .height = 512, .mpp = 2}, [](Point) { return std::nullopt; });
  EXPECT_TRUE(ends(1, "extract in --out out --threads 1" + kEncoderOptions, "b.svs: corrupt"));
  const std::map<std::string, std::string> outcomes = {
      {"a", "done"}, {"b", "failed"}, {"c", "done"}, {"glass", "empty"}};
  EXPECT_EQ(column("out/status.csv", "outcome"), outcomes);
  EXPECT_THAT(column("out/status.csv", "reason")["b"], HasSubstr("corrupt"));
  EXPECT_FALSE(exists(here_ / "out/b.h5"));
  EXPECT_TRUE(exists(here_ / "out/tissue/c.jpg"));
  EXPECT_EQ(features_in(here_ / "out/c.h5"), features_in(here_ / "job/features/slide_002.h5"));
}

TEST_F(Extract, ResumesOnlyWithTheSameSettingsAndSlides) {
  copy("job/slides/slide_001.tiff", "in/a.tiff");
  ASSERT_TRUE(ends(0, "extract in --out out" + kEncoderOptions, "1 done"));
  copy("job/slides/slide_002.tiff", "in/b.tiff");
  EXPECT_TRUE(ends(0, "extract in --out out" + kEncoderOptions, "1 done, 1 kept"));
  EXPECT_TRUE(ends(2, "extract in --out out --precision fp32" + kEncoderOptions, "--precision int16 instead of fp32"));
  EXPECT_TRUE(
      ends(2, "extract in/a.tiff --out out --precision fp32 --overwrite" + kEncoderOptions, "b.h5: was made with"));
  copy("job/slides/slide_003.tiff", "other/a.tiff");
  EXPECT_TRUE(ends(1, "extract other --out out" + kEncoderOptions, "slide bytes"));
  EXPECT_TRUE(ends(0, "extract in --out out --precision fp32 --overwrite" + kEncoderOptions, "2 done"));
}

TEST_F(Extract, ScaleIsNeverGuessed) {
  write_synthetic_slide(here_ / "in/known.tiff", {.tissue_tiles = 6, .file = {.mpp = 2}});
  write_pyramid(here_ / "in/unknown.tiff", {.width = 256, .height = 256}, [](Point) {
    return Image(256, 256, {200, 120, 180});
  });
  EXPECT_TRUE(ends(1, "extract in --out a" + kEncoderOptions, "--slide-mpp"));
  ASSERT_TRUE(ends(0, "extract in --out a --slide-mpp 1" + kEncoderOptions));
  EXPECT_EQ(read_feature_header(here_ / "a/unknown.h5").slide_mpp, 1);
  EXPECT_NEAR(read_feature_header(here_ / "a/known.h5").slide_mpp, 2, 1e-6);
  here_.write("mpp.csv", "Slide_ID;MPP\nknown.tiff;0,5\n");
  ASSERT_TRUE(ends(0, "extract in --out b --slide-mpp 1 --mpp-table mpp.csv" + kEncoderOptions));
  EXPECT_EQ(read_feature_header(here_ / "b/known.h5").slide_mpp, 0.5);
}

TEST_F(Extract, CutsInsideRegionsOnly) {
  EXPECT_TRUE(ends(1, "extract job/slides/slide_00[12].tiff --roi job/annotations --out out" + kEncoderOptions,
                   "no region for slide_001"));
  const int64_t inside = read_feature_header(here_ / "out/slide_002.h5").tiles;
  EXPECT_GT(inside, 0);
  EXPECT_LT(inside, read_feature_header(here_ / "job/features/slide_002.h5").tiles);
}

TEST_F(Extract, NeverFallsBackToOtherWeights) {
  EXPECT_TRUE(ends(1, "extract job/slides --out out", "timm/resnet50.tv_in1k"));
  EXPECT_TRUE(ends(1, "extract job/slides --out out --weights job/encoder.safetensors", "encoder.safetensors"));
  EXPECT_FALSE(exists(here_ / "out"));
}

TEST_F(Extract, ReadsAConfigFile) {
  here_.write("job.toml", "encoder = \"resnet18\"\nweights = \"job/encoder.safetensors\"\nmpp = 2\ntile-size = 32\n");
  ASSERT_TRUE(ends(0, "extract job/slides/slide_001.tiff --out 'my features' --config job.toml --tile-size 48"));
  EXPECT_EQ(read_feature_header(here_ / "my features/slide_001.h5").identity.tile_size, 48);
  here_.write("typo.toml", "tile-sise = 32\n");
  EXPECT_TRUE(ends(2, "extract job/slides --out out --config typo.toml", "tile-sise"));
}

TEST_F(ProgramTest, UsageErrorsExitWithTwoAndHelpHasAnExample) {
  here_.write("a.svs", "");
  EXPECT_TRUE(ends(2, "", "give a command"));
  EXPECT_TRUE(ends(2, "extrakt", "'extrakt' is not a command"));
  EXPECT_TRUE(ends(2, "extract a.svs", "--out"));
  EXPECT_TRUE(ends(2, "extract missing --out out", "missing: no such file"));
  EXPECT_TRUE(ends(2, "extract a.svs --out out --tile-size 0", "--tile-size"));
  EXPECT_TRUE(ends(2, "extract a.svs --out out --mpp 1 --level 0", "not both"));
  EXPECT_TRUE(ends(2, "extract a.svs --out out --device cuda:x", "--device"));
  EXPECT_TRUE(ends(2, "extract a.svs --out out --device cpu --precision bf16", "is for a GPU"));
  EXPECT_TRUE(ends(1, "extract a.svs --out out --device cuda:99", "cannot use a GPU"));
  for (const std::string command : {"extract", "train", "predict", "evaluate", "weights convert", "demo"})
    EXPECT_TRUE(ends(0, command + " --help", "Example:\n  milgrad " + command));
}

TEST_F(JobTest, ConvertsAndInspectsWeights) {
  ASSERT_TRUE(ends(0, "weights convert job/run/folds/fold1.safetensors --clam-names --out head.pt"));
  EXPECT_TRUE(ends(2, "weights convert job/encoder.safetensors --out head.pt", "--overwrite"));
  const std::string print = fingerprint(read_safetensors(here_ / "job/run/folds/fold1.safetensors"));
  EXPECT_TRUE(ends(0, "weights inspect head.pt", print));
  EXPECT_TRUE(ends(0, "weights inspect job/run/model.safetensors", "class.1: tumor"));
}

}  // namespace
}  // namespace milgrad
