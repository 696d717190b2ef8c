// No command replaces or deletes a file that it didn't write, or a good result before its successor is whole.
#include <regex>

#include "milgrad/tests/cli/program.h"

namespace milgrad {
namespace {

const std::string kExtractOne = "extract job/slides/slide_002.tiff" + kEncoderOptions;
const std::string kTrainOneFold = "train --device cpu --features job/features --folds 1 --epochs 1";
const std::string kTrainLabelled = kTrainOneFold + " --labels job/labels.csv";
const std::string kPredictOne = "predict job/features/slide_016.h5 --model job/run";

class Ownership : public JobTest {
 protected:
  // The command writes into `clean`. Then a user's file takes each of those names in turn, in a folder of its own.
  void plant_a_file_at_each_output(const std::string& command, size_t least_outputs) const {
    ASSERT_TRUE(ends(0, command + " --out clean"));
    Settings outputs = files_in("clean");
    outputs.erase(".lock");
    if (exists(here_ / "clean/status.csv")) outputs["status.csv"];
    EXPECT_GE(outputs.size(), least_outputs);
    for (const auto& [name, print] : outputs) {
      for (const char* overwrite : {"", " --overwrite"}) {
        remove_all(here_ / "theirs");
        here_.write("theirs/" + name, "my own work");
        const Ending ending = run_in(here_, command + " --out theirs" + overwrite);
        EXPECT_NE(ending.code, 0) << name;
        EXPECT_THAT(ending.output, testing::HasSubstr("theirs/" + name + ": is not a file that milgrad wrote"));
        EXPECT_EQ(content_of(here_ / "theirs" / name), "my own work");
      }
    }
  }

  bool is_there(const std::string& name) const { return exists(here_ / name); }
};

TEST_F(Ownership, ExtractReplacesNoFileOfTheUsers) { plant_a_file_at_each_output(kExtractOne, 4); }
TEST_F(Ownership, TrainReplacesNoFileOfTheUsers) { plant_a_file_at_each_output(kTrainLabelled, 15); }
TEST_F(Ownership, PredictReplacesNoFileOfTheUsers) { plant_a_file_at_each_output(kPredictOne, 14); }

TEST_F(Ownership, OverwritingLeavesTheUsersFilesAmongOurs) {
  const std::vector<std::string> theirs = {"run/folds/splits_0.csv",  "run/plots/mine.svg",
                                           "out/report.html",         "out/metrics.json",
                                           "out/slide_016/notes.txt", "out/other/regions.xml"};
  for (const std::string& name : theirs) here_.write(name, "mine");
  for (const char* options : {"", " --overwrite"}) {
    ASSERT_TRUE(ends(0, kTrainLabelled + " --out run" + options));
    ASSERT_TRUE(ends(0, kPredictOne + " --out out" + options));
  }
  ASSERT_TRUE(ends(0, kPredictOne + " --out out --no-maps"));
  EXPECT_TRUE(ends(2, "evaluate out --labels job/labels.csv", "is not a file that milgrad wrote"));
  for (const std::string& name : theirs) EXPECT_EQ(content_of(here_ / name), "mine") << name;
}

TEST_F(Ownership, AnOutputThatTheUserEditedIsTheirs) {
  ASSERT_TRUE(ends(0, kPredictOne + " --out out"));
  const std::string corrected = content_of(here_ / "out/slide_016/regions.xml") + "<!-- corrected -->";
  here_.write("out/slide_016/regions.xml", corrected);
  EXPECT_TRUE(ends(1, kPredictOne + " --out out", "regions.xml: has changed since it was written"));
  ASSERT_TRUE(ends(0, "predict job/features/slide_015.h5 --model job/run --out out --overwrite"));
  EXPECT_EQ(content_of(here_ / "out/slide_016/regions.xml"), corrected);
  EXPECT_FALSE(is_there("out/slide_016/tiles.csv"));
}

TEST_F(Ownership, NoCommandReplacesItsOwnInput) {
  copy("job/features", "patches");
  const Settings patches = files_in("patches");
  for (const char* out : {"patches", "patches/new"})
    EXPECT_TRUE(ends(2, kExtractOne + " --patches patches --overwrite --out " + out, "is an input"));
  EXPECT_EQ(files_in("patches"), patches);

  copy("job/labels.csv", "project/predictions.csv");
  EXPECT_TRUE(ends(2, kTrainOneFold + " --labels project/predictions.csv --out project", "won't replace it"));
  EXPECT_TRUE(ends(2, kPredictOne + " --out out --trace project/predictions.csv", "not a trace that milgrad wrote"));
  EXPECT_TRUE(same_file("project/predictions.csv", "job/labels.csv"));

  copy("job/run", "run");
  EXPECT_TRUE(ends(2, kTrainOneFold + " --labels run/predictions.csv --split-column none --out run --overwrite",
                   "is an input"));
  EXPECT_TRUE(ends(2, "weights pack run --out run/model.safetensors --overwrite", "a result of `milgrad train`"));
  EXPECT_TRUE(
      ends(2, "weights convert job/encoder.safetensors --out run/folds/fold1.safetensors --overwrite", "a result of"));
  copy("job/run/model.safetensors", "a.safetensors");
  EXPECT_TRUE(ends(2, "weights pack a.safetensors --out a.safetensors --overwrite", "own input"));
  EXPECT_TRUE(ends(2, "weights convert a.safetensors --out ./a.safetensors --overwrite", "own input"));
  EXPECT_EQ(files_in("run"), files_in("job/run"));

  here_.write("theirs.pt", "another tool's weights");
  EXPECT_TRUE(ends(2, "weights convert run/model.safetensors --out theirs.pt --overwrite", "won't replace it"));
  EXPECT_EQ(content_of(here_ / "theirs.pt"), "another tool's weights");
}

TEST_F(Ownership, AFailedOverwriteKeepsTheEarlierResults) {
  write_pyramid(here_ / "in/unscaled.tiff", {.width = 256, .height = 256}, [](Point) {
    return Image(256, 256, {200, 120, 180});
  });
  const std::string extract = "extract in --out features" + kEncoderOptions;
  ASSERT_TRUE(ends(0, extract + " --slide-mpp 1"));
  const std::string features = content_of(here_ / "features/unscaled.h5");
  EXPECT_TRUE(ends(1, extract + " --overwrite", "--slide-mpp"));
  EXPECT_TRUE(content_of(here_ / "features/unscaled.h5") == features);

  copy("job/run", "run");
  EXPECT_TRUE(ends(1, kTrainLabelled + " --out run --overwrite --rate 1e30", "finite"));
  for (const auto& [name, print] : files_in("job/run")) EXPECT_EQ(setting(files_in("run"), name), print) << name;

  ASSERT_TRUE(ends(0, kPredictOne + " --out out"));
  const std::string predictions = content_of(here_ / "out/predictions.csv");
  here_.write("broken.h5", "no features");
  EXPECT_TRUE(ends(1, "predict broken.h5 --model job/run --out out --overwrite", "keeps its earlier predictions"));
  EXPECT_EQ(content_of(here_ / "out/predictions.csv"), predictions);
  EXPECT_TRUE(is_there("out/slide_016/heatmap.png"));
}

TEST_F(Ownership, NoSlideLosesItsResultsWithoutASuccessor) {
  copy("job/features/slide_015.h5", "in/a.h5");
  copy("job/features/slide_016.h5", "in/b.h5");
  const std::string predict = "predict in --model job/run --out out";
  ASSERT_TRUE(ends(0, predict));
  const Settings before = files_in("out");
  ASSERT_TRUE(ends(0, predict + " --no-maps"));
  EXPECT_EQ(files_in("out"), before);

  here_.write("in/b.h5", "cut short");
  EXPECT_TRUE(ends(1, predict + " --overwrite", "keeps its earlier predictions, since scoring failed on b."));
  for (const auto& [name, print] : before) EXPECT_EQ(setting(files_in("out"), name), print) << name;
  remove(here_ / "in/b.h5");
  ASSERT_TRUE(ends(0, predict + " --overwrite"));
  EXPECT_FALSE(is_there("out/b"));

  write_whole(here_ / "in/a.h5", content_of(here_ / "job/features/slide_014.h5"));
  ASSERT_TRUE(ends(0, predict + " --no-maps"));
  EXPECT_FALSE(is_there("out/a")) << "these maps are of another slide";
}

TEST_F(Ownership, ARunIsFinishedOnlyWithItsOwnModel) {
  const std::string train = kTrainLabelled + " --out run";
  ASSERT_TRUE(ends(0, train));
  const Settings whole = files_in("run");
  remove(here_ / "run/model.safetensors");
  ASSERT_TRUE(ends(0, train));
  EXPECT_EQ(files_in("run"), whole);
  write_whole(here_ / "run/model.safetensors", content_of(here_ / "job/run/model.safetensors"));
  EXPECT_TRUE(ends(2, train, "model.safetensors: has changed since it was written"));
}

TEST_F(Ownership, EditsInAFolderWithoutALedgerAreNotLost) {
  ASSERT_TRUE(ends(0, kPredictOne + " --out out"));
  const std::string corrected = content_of(here_ / "out/slide_016/regions.xml") + "<!-- corrected -->";
  here_.write("out/slide_016/regions.xml", corrected);
  remove(here_ / "out" / Ledger::kFileName);
  ASSERT_TRUE(ends(0, kPredictOne + " --out out"));
  EXPECT_EQ(content_of(here_ / "out/.kept/slide_016/regions.xml"), corrected);

  here_.write("out/predictions.csv", "slide_id,prediction,p_normal,p_tumor,comment\n");
  remove(here_ / "out" / Ledger::kFileName);
  EXPECT_TRUE(ends(2, kPredictOne + " --out out", "predictions.csv: is not a file that milgrad wrote"));
}

TEST_F(Ownership, AHalfOverwrittenFolderOfFeaturesIsNotTrainedOn) {
  copy("job/features", "features");
  copy("job/slides", "slides");
  const std::string slide = content_of(here_ / "slides/slide_003.tiff");
  here_.write("slides/slide_003.tiff", "cut short");
  const std::string extract = "extract slides --out features --precision fp32" + kEncoderOptions;
  ASSERT_TRUE(ends(1, extract + " --overwrite", "15 done, 1 failed"));
  EXPECT_TRUE(same_file("features/slide_003.h5", "job/features/slide_003.h5"));
  const std::string train = "train --features features --labels job/labels.csv --folds 1 --epochs 1 --out run";
  EXPECT_TRUE(ends(1, train, "slide_003.h5"));
  here_.write("slides/slide_003.tiff", slide);
  ASSERT_TRUE(ends(0, extract, "1 done, 15 kept"));
  EXPECT_TRUE(ends(0, train));
}

TEST_F(Ownership, OverwritingLeavesNothingOfTheEarlierResults) {
  ASSERT_TRUE(ends(0, "predict job/features/slide_01[3-6].h5 --model job/run --out out"));
  ASSERT_TRUE(ends(0, "evaluate out --labels job/labels.csv"));
  copy("job/run", "run");
  ASSERT_TRUE(ends(0, kTrainLabelled + " --out run --overwrite"));
  EXPECT_FALSE(is_there("run/folds/fold2.safetensors"));

  const std::string predict = "predict job/features/slide_016.h5 --model run --out ";
  ASSERT_TRUE(ends(0, predict + "out --overwrite"));
  ASSERT_TRUE(ends(0, predict + "fresh"));
  EXPECT_EQ(files_in("out"), files_in("fresh"));
  for (const char* folder : {"out/slide_015", "out/plots", "out/.next"}) EXPECT_FALSE(is_there(folder)) << folder;
}

TEST_F(Ownership, AnotherRunsFiguresAreNotPrinted) {
  copy("job/run/metrics.json", "run/metrics.json");
  const Ending ending = run_in(here_, kTrainLabelled + " --out run");
  EXPECT_TRUE(ends_with_code(ending, 2, "run/metrics.json: is not a file that milgrad wrote here"));
  EXPECT_THAT(ending.output, testing::Not(testing::HasSubstr("finished")));
}

TEST_F(Ownership, ASlideMayHaveTheNameOfAnOutput) {
  for (const std::string name : {"index.html", "index.html_", "status.csv", "a"})
    copy("job/features/slide_016.h5", "in/" + name + ".h5");
  ASSERT_TRUE(ends(0, "predict in --model job/run --out out", "4 done"));
  EXPECT_THAT(content_of(here_ / "out/index.html"), testing::HasSubstr(R"(href="index.html_/index.html")"));
  for (const std::string folder : {"index.html_", "index.html__", "status.csv_"})
    EXPECT_TRUE(same_file("out/" + folder + "/tiles.csv", "out/a/tiles.csv")) << folder;
}

TEST_F(Ownership, OutputsInsideTheInputFolderAreNotInputs) {
  copy("job/slides/slide_016.tiff", "in/a.tiff");
  for (int pass = 0; pass < 2; ++pass) {
    ASSERT_TRUE(ends(0, "extract in --out in/features" + kEncoderOptions));
    ASSERT_TRUE(ends(0, "predict in --model job/run --device cpu --out in/predictions"));
    for (const char* table : {"in/features/status.csv", "in/predictions/status.csv"})
      EXPECT_THAT(column(table, "outcome"), testing::ElementsAre(testing::Key("a")));
  }
}

// As milgrad 0.1.0 wrote them, or as `cp folder/*` copies them.
TEST_F(Ownership, FoldersWithoutALedgerResume) {
  copy("job/features", "features");
  copy("job/run", "run");
  ASSERT_TRUE(ends(0, kPredictOne + " --out out"));
  for (const char* folder : {"features", "run", "out"}) remove(here_ / folder / Ledger::kFileName);
  here_.write("run/folds/splits_0.csv", "mine");
  here_.write("out/report.html", "mine");

  remove(here_ / "features/slide_002.h5");
  EXPECT_TRUE(ends(0, "extract job/slides --out features" + kEncoderOptions, "1 done, 15 kept"));
  EXPECT_TRUE(ends(0, kPredictOne + " --out out", "1 done"));
  EXPECT_TRUE(ends(0, kTrainLabelled + " --out run --overwrite"));
  EXPECT_FALSE(is_there("run/folds/fold2.safetensors"));
  for (const char* name : {"run/folds/splits_0.csv", "out/report.html"}) EXPECT_EQ(content_of(here_ / name), "mine");
}

// A new command that went round the owner would bring these faults back.
TEST(Sources, OnlyTheOwnerOfAFolderDeletesOrOpensAFileForWriting) {
  const std::set<std::string> owners = {"output_folder.cpp", "output_folder.h", "ledger.cpp", "kept_copies.cpp",
                                        "shard.cpp"};
  const std::regex raw(R"((^|[^.\w])(remove|remove_all|rename|unlink|resize_file|copy_file|fopen)\(|ofstream)");
  int files = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("tools")) {
    const std::filesystem::path& path = entry.path();
    if ((path.extension() != ".cpp" && path.extension() != ".h") || owners.contains(path.filename())) continue;
    std::ifstream source(path);
    for (std::string line; std::getline(source, line);) {
      const bool may_match = line.find('(') != line.npos;
      EXPECT_FALSE(may_match && std::regex_search(line, raw)) << path << ": " << line;
    }
    ++files;
  }
  EXPECT_GT(files, 100);
}

}  // namespace
}  // namespace milgrad
