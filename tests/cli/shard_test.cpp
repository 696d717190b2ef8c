#include "milgrad/tools/job/shard.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "milgrad/tests/cli/program.h"

namespace milgrad {
namespace {

RC_GTEST_PROP(Shards, TakeEveryJobOnceAndDifferByNoMoreThanTheLargest, (const std::vector<uint16_t>& values)) {
  const int count = *rc::gen::inRange(1, 9);
  std::map<std::string, uintmax_t> sizes;
  uintmax_t largest = 0;
  for (const int value : values) largest = std::max(largest, sizes[std::to_string(sizes.size())] = value + 1);
  std::map<std::string, uintmax_t> left = sizes;
  std::vector<uintmax_t> loads(count);
  for (int index = 0; index < count; ++index) {
    for (const std::string& job : Shard{index, count}.take(sizes)) {
      RC_ASSERT(left.erase(job) == 1U);
      loads[index] += sizes[job];
    }
  }
  RC_ASSERT(left.empty());
  RC_ASSERT(std::ranges::max(loads) - std::ranges::min(loads) <= largest);
}

class Tasks : public JobTest {
 protected:
  // Runs the command once for each of `values`, all at once, with that value as its last argument.
  testing::AssertionResult all_end(const std::string& arguments, const std::string& values) const {
    here_.write("values", values);
    return ends_with_code(run_in(here_, arguments, "xargs -a values -n 1 -P 0"), 0, "");
  }

  Ending in_array(const std::string& variables, const std::string& arguments = "job/features --shard slurm") const {
    remove_all(here_ / "new");
    return run_in(here_, "predict --model job/run --out new --no-maps " + arguments,
                  "SLURM_ARRAY_TASK_COUNT=3 SLURM_ARRAY_TASK_MIN=1 " + variables);
  }
};

TEST_F(Tasks, ShardsExtractWhatOneProcessDoes) {
  // A feature file records where its slide is, so this names the slides as the job did.
  const std::string extract = fmt::format("extract '{}' --out features --threads 1{}",
                                          canonical(here_ / "job/slides").string(), kEncoderOptions);
  ASSERT_TRUE(all_end(extract + " --shard", "0/3 1/3 2/3"));
  const auto tiles = column("features/status.csv", "tiles");
  EXPECT_EQ(tiles, column("job/features/status.csv", "tiles"));
  for (const auto& [id, count] : tiles) EXPECT_TRUE(same_file("features/" + id + ".h5", "job/features/" + id + ".h5"));
  EXPECT_TRUE(exists(here_ / "features/tissue.html"));
  EXPECT_TRUE(ends(0, extract + " --shard 1/3", " kept;"));
  EXPECT_EQ(column("features/status.csv", "tiles"), tiles);
  EXPECT_TRUE(ends(2, extract + " --shard 1/3 --overwrite", "delete the folder"));
}

TEST_F(Tasks, ShardsPredictWhatOneProcessDoes) {
  const std::string predict = "predict job/features --model job/run --no-maps --threads 1 --out ";
  ASSERT_TRUE(ends(0, predict + "whole"));
  std::string shards;
  for (int i = 1; i < 18; ++i) shards += fmt::format("{}/18 ", i);  // More than there are slides.
  ASSERT_TRUE(all_end(predict + "split --shard", shards));
  EXPECT_FALSE(exists(here_ / "split/predictions.csv"));
  EXPECT_EQ(column("split/status.csv", "outcome").size(), 15);
  ASSERT_TRUE(ends(0, predict + "split --shard 0/18"));
  EXPECT_TRUE(same_file("whole/predictions.csv", "split/predictions.csv"));
  EXPECT_TRUE(exists(here_ / "split/index.html"));
  for (const std::string bad : {"3/3", "1", "-1/2", "0/0", "0/2x", "a/b"})
    EXPECT_TRUE(ends(2, fmt::format("{}bad --shard={}", predict, bad), "must be I/N"));
}

TEST_F(Tasks, ASlurmArrayGivesTheShardAndTheThreads) {
  EXPECT_TRUE(ends_with_code(in_array("SLURM_ARRAY_TASK_ID=2 SLURM_ARRAY_TASK_MAX=3"), 0, "shard 1/3"));
  EXPECT_TRUE(
      ends_with_code(in_array("SLURM_ARRAY_TASK_ID=9 SLURM_ARRAY_TASK_MAX=9 SLURM_ARRAY_TASK_STEP=4"), 0, "shard 2/3"));
  EXPECT_TRUE(ends_with_code(in_array("SLURM_ARRAY_TASK_ID=2 SLURM_ARRAY_TASK_MAX=7"), 2, "has gaps"));
  EXPECT_TRUE(ends_with_code(in_array("SLURM_CPUS_PER_TASK=1", "job/slides/slide_001.tiff"), 0, " 1 thread)"));
  EXPECT_TRUE(ends(2, "predict job/features --model job/run --out other --shard slurm", "this process is not one"));
}

TEST_F(Tasks, AnUnrelatedSlurmArraySplitsNothing) {
  EXPECT_TRUE(ends_with_code(in_array("SLURM_ARRAY_TASK_ID=2 SLURM_ARRAY_TASK_MAX=3", "job/features"), 0, "16 done"));
}

TEST_F(Tasks, FoldsMergeIntoTheRunOfOneProcess) {
  const std::string train =
      kTrainCommand + "--features job/features --annotations job/annotations --recipe clam-mixed --threads 1 --out ";
  ASSERT_TRUE(all_end(train + "together --only-fold", "1 2"));
  ASSERT_TRUE(ends(0, train + "in-turn --only-fold 2", "the last task"));
  EXPECT_TRUE(ends(2, train + "in-turn --only-fold 1 --overwrite", "discard the other folds"));
  ASSERT_TRUE(ends(0, train + "in-turn --only-fold 1", "model: "));
  for (const std::string run : {"together", "in-turn"}) {
    for (const std::string file : {"/model.safetensors", "/predictions.csv", "/history.csv", "/metrics.json"})
      EXPECT_TRUE(same_file("job/run" + file, run + file)) << run << file;
  }
}

}  // namespace
}  // namespace milgrad
