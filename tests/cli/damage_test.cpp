// Nothing is skipped, misread or used in a damaged state without a word.
#include "milgrad/tests/cli/bags.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

class Damage : public JobTest {
 protected:
  // As a failing disk leaves it. Near the start, since a small feature file ends in padding.
  void zero_a_block(const std::string& name) const {
    std::string bytes = content_of(here_ / name);
    here_.write(name, bytes.replace(bytes.size() / 8, 4096, 4096, '\0'));
  }
};

TEST_F(Damage, ZeroedBlocksInAModelOrInFeaturesAreFound) {
  copy("job/run/model.safetensors", "model.safetensors");
  zero_a_block("model.safetensors");
  EXPECT_TRUE(ends(1, "predict job/features --model model.safetensors --out out", "model.safetensors: damaged"));

  copy("job/features", "features");
  zero_a_block("features/slide_003.h5");
  EXPECT_TRUE(ends(1, "predict features --model job/run --no-maps --out out", "slide_003.h5: damaged"));
  EXPECT_EQ(column("out/predictions.csv", "prediction").size(), 15);
  EXPECT_TRUE(ends(0, "evaluate out --labels job/labels.csv", "`predict` failed on them (1): slide_003"));
  EXPECT_TRUE(ends(1, kTrainCommand + "--features features --out run", "slide_003.h5: damaged"));
}

TEST_F(Damage, AResumeMakesDamagedFeatureFilesAgain) {
  copy("job/features", "features");
  zero_a_block("features/slide_002.h5");
  resize_file(here_ / "features/slide_001.h5", 9000);
  resize_file(here_ / "features/slide_003.h5", 0);
  // A feature file records where its slide is, so this names the slides as the job did.
  const std::string slides = canonical(here_ / "job/slides");
  const std::string damaged = content_of(here_ / "features/slide_002.h5");
  const Ending ending = run_in(here_, "extract '" + slides + "' --out features" + kEncoderOptions);
  ASSERT_TRUE(ends_with_code(ending, 0, "3 done, 13 kept"));
  EXPECT_TRUE(ends_with_code(ending, 0, "slide_002.h5: was damaged or edited"));
  EXPECT_TRUE(content_of(here_ / "features/.kept/slide_002.h5") == damaged);
  remove_all(here_ / "features/.kept");
  EXPECT_EQ(files_in("features"), files_in("job/features"));
}

TEST_F(Damage, LinkedFoldersAreReadAndADeadLinkIsNamed) {
  copy("job/features/slide_001.h5", "in/a.h5");
  copy("job/features/slide_002.h5", "elsewhere/b.h5");
  create_directory_symlink(here_ / "elsewhere", here_ / "in/batch2");
  create_directory_symlink(here_ / "in", here_ / "elsewhere/back");
  const std::string predict = "predict in --model job/run --no-maps --out out";
  EXPECT_TRUE(ends(0, predict, "2 done"));
  remove_all(here_ / "elsewhere");
  EXPECT_TRUE(ends(1, predict, "in/batch2: this link leads nowhere"));
}

TEST_F(Damage, ALatin1NameGivesUtf8Outputs) {
  copy("job/slides/slide_016.tiff", "in/caf\xe9.tiff");
  here_.write("in/br\xfbl\xe9.tiff", "no slide");
  ASSERT_TRUE(ends(1, "extract in --out features" + kEncoderOptions, "1 done, 1 failed"));
  ASSERT_TRUE(ends(1, "extract in --out features" + kEncoderOptions, "1 failed, 1 kept"));
  ASSERT_TRUE(ends(0, "predict features --model job/run --out out"));
  EXPECT_THAT(column("out/predictions.csv", "prediction"), testing::ElementsAre(testing::Key("caf%E9")));
  for (const char* file : {"features/status.csv", "features/tissue.html", "out/status.csv", "out/index.html",
                           "out/caf%E9/index.html", "out/caf%E9/slide.json"}) {
    EXPECT_TRUE(is_utf8(content_of(here_ / file))) << file;
  }
}

TEST_F(ProgramTest, ALeadingZeroIsDecimalAndAMinusCanBeALabel) {
  write_bags(here_, {2, 2, 2, 2}, 4);
  here_.write("bags.csv", "slide_id,label\ns0,-\ns1,pos\ns2,-\ns3,pos\n");
  here_.write("job.toml", "seed = 010\n");
  ASSERT_TRUE(ends(0, kTrainOnBags + " --map=-=neg --config job.toml --patience 09 --out run", "2 neg, 2 pos"));
  const Settings settings = read_settings(here_ / "run/settings.json");
  EXPECT_EQ(settings.at("--seed"), "10");
  EXPECT_EQ(settings.at("--patience"), "9");
}

}  // namespace
}  // namespace milgrad
