// Kills, full disks, too little memory, and two jobs in one folder.
#include <algorithm>
#include <chrono>
#include <csignal>

#include "milgrad/engine/random.h"
#include "milgrad/tests/cli/bags.h"
#include "milgrad/tools/job/folder_lock.h"

#include "milgrad/tools/slide/slide.h"

namespace milgrad {
namespace {

class Faults : public JobTest {
 protected:
  // In the same folder as the broken runs, since reports show the command.
  Settings unbroken_run(const std::string& command) const {
    EXPECT_TRUE(ends(0, command + " --out out"));
    Settings files = files_in("out");
    remove_all(here_ / "out");
    return files;
  }

  // The contact sheet shows the slides that failed, too.
  void expect_whole_files_only(const std::string& folder, const Settings& whole) const {
    create_directories(here_ / folder);
    for (const auto& [name, print] : files_in(folder)) {
      if (name.ends_with(".partial") || name.starts_with(".scored/") || name == "tissue.html") continue;
      EXPECT_EQ(print, setting(whole, name)) << name;
    }
  }

  // Each kill comes at a random share of an unbroken run's time, and is followed by a run to the end.
  void kill_and_resume(const std::string& command, int kills) const {
    const auto start = std::chrono::steady_clock::now();
    const Settings whole = unbroken_run(command);
    double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    Random random(1);
    std::string progress;
    for (int killed = 0; killed < kills;) {
      remove_all(here_ / "out");
      const std::string launcher =
          fmt::format("timeout --foreground --signal=KILL {:.3f}", seconds * random.uniform(0.05, 1));
      const Ending ending = run_in(here_, command + " --out out", launcher);
      if (ending.code == 0 || ending.code == 124) {  // It had finished, so the machine is faster than it seemed.
        seconds *= 0.9;
        continue;
      }
      ASSERT_TRUE(ends_with_code(ending, 128 + SIGKILL, ""));
      ++killed;
      expect_whole_files_only("out", whole);
      progress += fmt::format(" {}", files_in("out").size());
      ASSERT_TRUE(ends(0, command + " --out out"));
      ASSERT_EQ(files_in("out"), whole) << launcher;
    }
    fmt::print("of {} files, the kills left:{}\n", whole.size(), progress);
  }

  // A limit on a file's size fails a write in its middle, as a full disk does.
  void fill_disk_and_resume(const std::string& command, int room) const {
    const Settings whole = unbroken_run(command);
    EXPECT_TRUE(ends_with_code(run_in(here_, command + " --out out", fmt::format("prlimit --fsize={}", room)), 1,
                               ": cannot write: File too large"));
    expect_whole_files_only("out", whole);
    ASSERT_TRUE(ends(0, command + " --out out"));
    EXPECT_EQ(files_in("out"), whole);
  }
};

const std::string kExtractTwo = "extract job/slides/slide_00[12].tiff" + kEncoderOptions;
const std::string kTrainBriefly =
    "train --device cpu --features job/features --labels job/labels.csv --folds 2 --epochs 1";
const std::string kPredictTwo = "predict job/slides/slide_00[12].tiff --device cpu --model job/run";

TEST_F(Faults, ExtractOnAFullDisk) { fill_disk_and_resume(kExtractTwo, 100'000); }
// A fold fits, and the model doesn't.
TEST_F(Faults, TrainOnAFullDisk) { fill_disk_and_resume(kTrainBriefly, 3'000'000); }
TEST_F(Faults, PredictOnAFullDisk) { fill_disk_and_resume(kPredictTwo, 20'000); }

TEST_F(Faults, OtherCommandsOnAFullDisk) {
  ASSERT_TRUE(ends(0, "predict job/features --model job/run --no-maps --out out"));
  const Settings before = files_in("out");
  for (const char* command : {"weights convert job/run/folds/fold1.safetensors --out out/a.pt",
                              "weights convert job/run/folds/fold1.safetensors --out out/a.safetensors",
                              "evaluate out --labels job/labels.csv", "demo --out demo"}) {
    EXPECT_TRUE(ends_with_code(run_in(here_, command, "prlimit --fsize=600"), 1, "File too large")) << command;
    EXPECT_EQ(files_in("out"), before);
  }
  EXPECT_TRUE(ends_with_code(run_in(here_, "--version", R"(sh -c '"$0" "$1" >/dev/full')"), 1, "No space left"));
}

TEST_F(Faults, WhatAKillLeftIsUsedUp) {
  here_.write("out/slide_001.h5.partial", std::string(1 << 20, 'x'));
  ASSERT_TRUE(ends(0, kExtractTwo + " --out out", "2 done"));
  EXPECT_FALSE(exists(here_ / "out/slide_001.h5.partial"));
  EXPECT_EQ(file_size(here_ / "out/slide_001.h5"), file_size(here_ / "job/features/slide_001.h5"));
}

TEST_F(Faults, PredictKeepsTheSlidesThatItHasScored) {
  copy("job/slides/slide_001.tiff", "in/a.tiff");
  here_.write("in/b.tiff", "cut short");
  const std::string predict = "predict in --device cpu --model job/run --out ";
  ASSERT_TRUE(ends(1, predict + "out --no-maps", "1 done, 1 failed"));
  ASSERT_TRUE(ends(1, predict + "out", "1 done, 1 failed"));
  write_whole(here_ / "in/b.tiff", content_of(here_ / "job/slides/slide_002.tiff"));
  ASSERT_TRUE(ends(0, predict + "out", "1 done, 1 kept"));
  const Settings resumed = files_in("out");
  ASSERT_TRUE(ends(0, predict + "out", "2 done"));
  EXPECT_EQ(files_in("out"), resumed);
}

TEST_F(Faults, ASecondJobInAFolderIsRefused) {
  const OutputFolder first(here_ / "out", "train");
  for (const std::string& command : {kExtractTwo, kTrainBriefly + " --overwrite", kPredictTwo})
    EXPECT_TRUE(ends(1, command + " --out out", "out: another milgrad is writing here"));
  EXPECT_THAT(files_in("out"), testing::ElementsAre(testing::Key(".lock")));
}

TEST_F(Faults, PartsOfOneJobShareAFolder) {
  const Settings settings = {{"--seed", "1"}};
  create_directory(here_ / "out");
  const FolderLock first(here_ / "out", settings, {1, 2}), second(here_ / "out", settings, {3});
  EXPECT_FAILS(FolderLock(here_ / "out", settings, {4, 2}), "wait for it");
  EXPECT_FAILS(FolderLock(here_ / "out", settings), "wait for it");
  EXPECT_FAILS(FolderLock(here_ / "out", {{"--seed", "2"}}, {4}), "other settings");
}

TEST_F(Faults, TooLittleMemoryIsNamedBeforeTheWork) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer can't run under a limit on address space";
#endif
  const auto refused = [&](const std::string& command, const std::string& cause) {
    return ends_with_code(run_in(here_, command + " --threads 2 --out out", "prlimit --as=700000000"), 1, cause);
  };
  write_bags(here_, {200'000, 9, 9, 9}, 4);
  EXPECT_TRUE(refused(kTrainOnBags, "out of memory: bags/s0.h5, with 200000 tiles, needs"));
  write_bags(here_, std::vector<int64_t>(8, 25'000), 4);
  EXPECT_TRUE(refused(kTrainOnBags + " --batch 8", "out of memory: --batch 8, with the largest bags, needs"));
  EXPECT_TRUE(
      refused("extract job/slides --device cpu --encoder resnet18 --weights job/encoder.safetensors --tile-size 4096",
              "out of memory: --tile-size 4096 with --threads 2 needs"));
}

TEST_F(Faults, ADamagedTileFailsItsSlide) {
  std::string bytes = content_of(here_ / "job/slides/slide_001.tiff");
  const StoredTiles stored = *Slide(here_ / "job/slides/slide_001.tiff").levels()[0].stored;
  const size_t largest = std::ranges::max_element(stored.sizes) - stored.sizes.begin();
  here_.write("hurt.tiff", bytes.replace(stored.offsets[largest] + stored.sizes[largest] / 2, 2, "\xff\xd9"));
  EXPECT_TRUE(ends(1, "extract hurt.tiff --out out" + kEncoderOptions, "hurt.tiff: damaged tile at ("));
  EXPECT_FALSE(exists(here_ / "out/hurt.h5"));
}

using DISABLED_Kill = Faults;  // NOLINT(readability-identifier-naming)

TEST_F(DISABLED_Kill, Extract) {
  kill_and_resume("extract job/slides/slide_00[1-8].tiff --threads 2" + kEncoderOptions, 20);
}
TEST_F(DISABLED_Kill, Train) {
  kill_and_resume(
      "train --device cpu --features job/features --labels job/labels.csv --annotations job/annotations --folds 3 "
      "--epochs 1",
      20);
}
TEST_F(DISABLED_Kill, Predict) {
  kill_and_resume("predict job/slides/slide_00[1-4].tiff --device cpu --model job/run", 10);
}

}  // namespace
}  // namespace milgrad
