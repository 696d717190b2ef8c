// Files that other tools wrote, through the command line.
#include "milgrad/tests/cli/bags.h"
#include "milgrad/tests/support/foreign_file.h"
#include "milgrad/tools/metrics/metrics_file.h"
#include "milgrad/tools/slide/annotation_formats.h"

namespace milgrad {
namespace {

class TheirFiles : public JobTest {
 protected:
  // As CLAM writes it.
  void write_patch_file(const std::string& name, const std::vector<float>& xy, double size, double downsample) const {
    create_directories((here_ / name).parent_path());
    const ForeignFile file(here_ / name);
    const Hdf5Id coords = file.dataset("coords", {xy.size() / 2, 2}, xy);
    if (size == 0) return;
    ForeignFile::put(coords, "patch_size", size);
    ForeignFile::put(coords, "patch_level", downsample > 1 ? 1 : 0);
    ForeignFile::put(coords, "downsample", downsample);
  }

  std::vector<float> row_of(const std::string& file, size_t row) const {
    const FeatureHeader header = read_feature_header(here_ / file);
    std::vector<float> values(header.tiles * header.width);
    read_features(here_ / file, values);
    return {values.begin() + row * header.width, values.begin() + (row + 1) * header.width};
  }

  std::vector<TileCorner> corners_of(const std::string& file) const {
    return read_corners(here_ / file, read_feature_header(here_ / file));
  }
};

TEST_F(TheirFiles, ExtractsAtAPatchFilesCoordinates) {
  const std::string extract =
      "extract job/slides/slide_001.tiff --device cpu --encoder resnet18 --weights job/encoder.safetensors --patches ";
  const TileCorner known = corners_of("job/features/slide_001.h5").at(5);
  write_patch_file("clam/slide_001.h5", {301, 77, 1.F * known[0], 1.F * known[1]}, 64, 1);
  ASSERT_TRUE(ends(0, extract + "clam --out out"));
  EXPECT_THAT(corners_of("out/slide_001.h5"), testing::ElementsAre(TileCorner{301, 77}, known));
  EXPECT_EQ(row_of("out/slide_001.h5", 1), row_of("job/features/slide_001.h5", 5));
  EXPECT_TRUE(ends(0, "predict out --model job/run --no-maps --out predictions"));
  EXPECT_TRUE(ends(0, extract + "clam --out out", "1 kept"));

  write_patch_file("trident/slide_001_patches.h5", {0, 0}, 64, 4);
  EXPECT_TRUE(ends(1, extract + "trident --out out", "was made with patches"));
  ASSERT_TRUE(ends(0, extract + "trident --tile-size 56 --out resized"));
  const FeatureHeader resized = read_feature_header(here_ / "resized/slide_001.h5");
  EXPECT_NEAR(resized.tile_extent, 256, 2);
  EXPECT_EQ(resized.identity.tile_size, 56);
  EXPECT_TRUE(ends(1, extract + "trident --mpp 2 --out other", "span 256 level-0 pixels"));

  write_patch_file("bare/slide_001.h5", {0, 0}, 0, 0);
  EXPECT_TRUE(ends(1, extract + "bare --out other", "doesn't say how large"));
  write_patch_file("far/slide_001.h5", {0, 90'000}, 64, 1);
  EXPECT_TRUE(ends(1, extract + "far --out other", "lies outside"));
  write_patch_file("stray/slide_002.h5", {0, 0}, 64, 1);
  EXPECT_TRUE(ends(1, extract + "stray --out other", "0 patch files for slide_001"));
}

// QuPath's origin on this slide is at (2048, 1024), and its outline holds the 4 tiles from (2304, 1280).
TEST_F(TheirFiles, TheBoundsOfAnotherToolsFeaturesComeFromTheSlide) {
  SKIP_WITHOUT_TEST_DATA();
  const std::filesystem::path sample = absolute(test_data() / "hard-slides/bounds-offset");
  create_directories(here_ / "clam");
  std::string labels = "slide_id,label\n";
  for (const std::string id : {"a", "b", "c", "d"}) {
    const bool tumor = id < "c";
    labels += id + (tumor ? ",tumor\n" : ",normal\n");
    copy(sample / "off.scn", "slides/" + id + ".scn");
    if (tumor) copy(sample / "off.geojson", "outlines/" + id + ".geojson");
    const ForeignFile file(here_ / "clam" / (id + ".h5"));
    file.dataset("coords", {3, 2}, {2048, 1280, 2304, 1280, 2560, 1280});
    file.dataset("features", {3, 2}, {1, 0, 0, 1, 0, 1});
  }
  here_.write("labels.csv", labels);
  const std::string train = "train --features clam --labels labels.csv --annotations outlines --folds 2 --epochs 1 ";
  EXPECT_TRUE(ends(2, train + "--out run", "--slides"));
  EXPECT_TRUE(ends(0, train + "--slides slides --out run", "2 slides outside the test set have tile labels"));

  ASSERT_TRUE(ends(0, "predict clam/a.h5 --model run --slides slides --out out"));
  const Outline first = read_shapes(here_ / "out/a/tiles.geojson").at(0).outlines.at(0);
  EXPECT_THAT(first.at(0), testing::FieldsAre(0, 256));
  ASSERT_TRUE(ends(0, "predict clam/a.h5 --model run --out blind"));
  EXPECT_THAT(column("blind/status.csv", "reason").at("a"), testing::HasSubstr("bounds could not be checked"));
}

TEST_F(ProgramTest, TinyBagsTrainAndEmptyOnesAreAccountedFor) {
  write_bags(here_, {1, 1, 2, 3, 7, 20, 0}, 13);
  ASSERT_TRUE(ends(0, kTrainOnBags + " --out run", "slides with no tiles (1): s6"));
  EXPECT_TRUE(ends(1, "predict bags --model run --no-maps --out out", "could not be checked"));
  EXPECT_EQ(column("out/predictions.csv", "p_1").size(), 6);
  EXPECT_THAT(column("out/status.csv", "reason").at("s6"), testing::HasSubstr("no tissue tiles"));
}

TEST_F(ProgramTest, OtherFeaturesOfTheSameShapeAreNotMixedIntoARun) {
  write_bags(here_, {64, 64, 64, 64}, 256, 1);
  ASSERT_TRUE(ends(0, kTrainOnBags + " --out run"));
  write_bags(here_, {64, 64, 64, 64}, 256, 2);
  EXPECT_TRUE(ends(2, kTrainOnBags + " --out run", "made with features"));
}

TEST_F(ProgramTest, IdsAndLabelsStayText) {
  write_bags(here_, {2, 2, 2, 2}, 4);
  rename(here_ / "bags/s0.h5", here_ / "bags/=1+1.h5");
  rename(here_ / "bags/s1.h5", here_ / "bags/007.h5");
  here_.write("bags.csv", "slide_id,label\n=1+1,@a\n007,\"../\"\"b\"\ns2,@a\ns3,\"../\"\"b\"\n");
  ASSERT_TRUE(ends(0, kTrainOnBags + " --positive @a --out run"));
  EXPECT_THAT(content_of(here_ / "run/predictions.csv"), testing::HasSubstr("\n'=1+1,"));
  EXPECT_EQ(column("run/predictions.csv", "label").at("007"), "../\"b");
  EXPECT_THAT(content_of(here_ / "run/metrics.json"), testing::HasSubstr(R"("../\"b")"));
  ASSERT_TRUE(ends(0, "predict bags/007.h5 bags/=1+1.h5 --model run --out out"));
  EXPECT_TRUE(exists(here_ / "out/=1+1/tiles.geojson"));
  EXPECT_TRUE(ends(1, "evaluate out --labels bags.csv", "trained on all 2 of these slides"));
  rename(here_ / "bags/s2.h5", here_ / "...h5");
  EXPECT_TRUE(ends(1, "predict ...h5 --model run --out dots", "gives no slide id"));
}

TEST_F(ProgramTest, ClamsCheckpointGivesClamsAttention) {
  SKIP_WITHOUT_TEST_DATA();
  create_directory_symlink(absolute(test_data() / "clam"), here_ / "clam");
  const Hdf5Id file = H5Fopen((here_ / "clam/C3L-03262-22_blockmap.h5").c_str(), H5F_ACC_RDONLY, direct_file_access());
  std::vector<double> expected(195);
  ASSERT_GE(H5Dread(Hdf5Id(H5Dopen2(file, "attention_scores", H5P_DEFAULT)), H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL,
                    H5P_DEFAULT, expected.data()),
            0);
  for (const std::string bag : {"h5", "pt"}) {
    ASSERT_TRUE(ends(0, fmt::format("predict clam/C3L-03262-22.{0} --model clam/lung_sb_legacy.pt --out {0}", bag)));
    const Table table = read_table(here_ / bag / "C3L-03262-22/tiles.csv", {"attention"});
    std::vector<double> attention(table.rows.size());
    for (size_t i = 0; i < attention.size(); ++i) attention[i] = std::stod(table.rows[i][table.column({"attention"})]);
    EXPECT_THAT(attention, testing::Pointwise(testing::DoubleNear(1e-4), expected)) << bag;
  }
}

TEST_F(ProgramTest, MsiTrainsFromUneditedTcgaTables) {
  SKIP_WITHOUT_TEST_DATA();
  create_directory_symlink(absolute(test_data()), here_ / "data");
  ASSERT_TRUE(
      ends(0,
           "train --features data/tcga-crc-msi/features --labels data/tables/TCGA-CRC-DX_CLINI.xlsx --slide-table "
           "data/tables/TCGA-CRC-DX_SLIDE.csv --label-column MSIStatus --map MSI-H=MSI --map '*=MSS' --folds 2 "
           "--epochs 1 --device cpu --out run",
           "slides: 63 MSS, 13 MSI"));
  EXPECT_EQ(MetricsFile(here_ / "run/metrics.json").number("/validation/slides"), 76);
}

}  // namespace
}  // namespace milgrad
