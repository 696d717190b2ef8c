// Run by tests/cluster, which starts the Slurm and installs the MPI that they need.
#include "milgrad/engine/random.h"
#include "milgrad/models/end_to_end/tile_net.h"
#include "milgrad/models/stored.h"
#include "milgrad/tests/cli/program.h"
#include "milgrad/tools/job/shard.h"
#include "milgrad/tools/slide/image.h"

namespace milgrad {
namespace {

const std::string kVggRun =
    " --tiles tiles --weights vgg19.safetensors --device cpu --precision fp32 --folds 1 --epochs 2 --bag-size 2 "
    "--batch 4";

class Cluster : public ProgramTest {
 protected:
  // Runs `script` in bash, with the program on its path, and `submit EXAMPLE "SBATCH OPTIONS" ARGUMENTS...`.
  Ending script(const std::string& script) const {
    here_.write("script.sh", fmt::format(R"sh(PATH=$PWD/bin:$(dirname "$1"):$PATH
submit() {{ sbatch --parsable --gres=none --cpus-per-task=1 --output=job-%a.log $2 '{}'/$1.sbatch "${{@:3}}"; }}
await() {{ timeout 300 bash -c "until $1; do sleep 0.01; done"; }}
drain() {{ await 'sleep 0.5; [ -z "$(squeue --noheader)" ]'; cat job-*.log; rm job-*.log; }}
{})sh",
                                         std::filesystem::absolute("examples/slurm").string(), script));
    return run_in(here_, "", "bash script.sh");
  }

  void write_tiles_and_vgg19() const {
    StateDict weights;
    store(TileNet(Device::cpu(), {.cells = 1}, 1).parameters(), weights);
    write_safetensors(here_ / "vgg19.safetensors", weights);
    Random random(1);
    for (int tile = 0; tile < 24; ++tile) {
      Image image(32, 32);
      for (uint8_t& byte : image.pixels) byte = random.below(tile % 2 == 1 ? 100 : 256);
      const std::string name = fmt::format("blk-{:c}-TCGA-AA-{:04}-01Z-00-DX1.png", 'A' + tile, tile % 6);
      write_image(here_ / "tiles" / (tile % 2 == 1 ? "MSIMUT" : "MSS") / name, image);
    }
  }

  void expect_same_run(const std::string& a, const std::string& b) const {
    for (const std::string file : {"/model.safetensors", "/predictions.csv", "/history.csv", "/metrics.json"})
      EXPECT_TRUE(read_whole(here_ / (a + file), 1 << 30) == read_whole(here_ / (b + file), 1 << 30)) << file;
  }
};
using Slurm = Cluster;
using Mpi = Cluster;

TEST_F(Slurm, DISABLED_ArraysGiveWhatOneProcessDoesThoughATaskIsRequeued) {
  write_synthetic_cohort(here_ / "job", {.slides = 15, .test_slides = 5, .mpp = 2});
  write_safetensors(here_ / "job/encoder.safetensors", Encoder::seeded_weights("resnet18", 1));
  ASSERT_TRUE(ends(0, "extract job/slides --out alone" + kEncoderOptions));
  std::map<std::string, uintmax_t> sizes;
  for (const InputFile& slide : list_inputs({here_ / "job/slides"})) sizes[slide.id] = stored_size(slide.path);
  const std::set<std::string> second = Shard{1, 3}.take(sizes);

  // The second task freezes after its first slide, so that it is surely cancelled in the middle of its work.
  const std::string freezing = fmt::format(R"sh(#!/bin/bash
if [ "$SLURM_ARRAY_TASK_ID.$SLURM_RESTART_COUNT" = 1. ]; then
  (until [ -e features/{}.h5 ]; do sleep 0.005; done; kill -STOP $$; touch frozen) &
fi
exec '{}' "$@"
)sh",
                                           *second.begin(), MILGRAD_PROGRAM);
  permissions(here_.write("bin/milgrad", freezing), std::filesystem::perms::owner_all);
  const Ending extracted = script("job=$(submit extract --array=0-2 job/slides --out features" + kEncoderOptions +
                                  ")\nawait '[ -e frozen ]'; scontrol requeue ${job}_1; drain; rm bin/milgrad");
  ASSERT_TRUE(ends_with_code(extracted, 0, "DUE TO JOB REQUEUE"));
  EXPECT_TRUE(ends_with_code(extracted, 0, " 1 thread)"));
  const auto outcomes = column("features/status.csv", "outcome");
  ASSERT_EQ(outcomes.size(), 15) << extracted.output;
  EXPECT_EQ(outcomes.at(*second.begin()), "kept");
  EXPECT_EQ(outcomes.at(*second.rbegin()), "done");
  for (const auto& [id, size] : sizes) EXPECT_TRUE(same_file("alone/" + id + ".h5", "features/" + id + ".h5")) << id;

  const std::string train = " --features features --labels job/labels.csv --folds 2 --epochs 3 --device cpu";
  ASSERT_TRUE(ends(0, "train --out run" + train));
  ASSERT_TRUE(ends(0, "predict job/slides --model run --out whole --device cpu"));
  const Ending rest = script("submit folds --array=1-2 --out folds" + train +
                             "\nsubmit predict --array=3-9:3 job/slides --model run --out split --device cpu; drain");
  ASSERT_TRUE(ends_with_code(rest, 0, "shard 2/3"));
  expect_same_run("run", "folds");
  EXPECT_TRUE(same_file("whole/predictions.csv", "split/predictions.csv"));
}

TEST_F(Slurm, DISABLED_SrunTrainsOnTwoRanks) {
  write_tiles_and_vgg19();
  const Ending ending = script("submit end-to-end --ntasks-per-node=2 --out run" + kVggRun + "; drain");
  EXPECT_TRUE(ends_with_code(ending, 0, "ranks: 2"));
  EXPECT_TRUE(ends_with_code(ending, 0, "model: run"));
}

TEST_F(Mpi, DISABLED_ARankThatDiesEndsTheJobAndTheCheckpointResumes) {
  write_tiles_and_vgg19();
  here_.write("rank.sh", "echo $$ >pid$OMPI_COMM_WORLD_RANK; exec milgrad train \"$@\"");
  const std::string mpirun = "mpirun --oversubscribe -n 2 sh rank.sh" + kVggRun;
  const auto signalled = [&](const std::string& line, const std::string& signal) {
    return script(
        fmt::format("MILGRAD_RANK_TIMEOUT=10 {} --out broken &\n"
                    "await \"grep -q '{}' .output\"; kill -{} $(<pid1); wait $!",
                    mpirun, line, signal));
  };
  EXPECT_TRUE(ends_with_code(signalled("epoch 1:", "KILL"), 137, "rank 1"));
  EXPECT_TRUE(ends_with_code(signalled("resuming from", "STOP"), 1, "rank 0: another rank has not answered"));
  EXPECT_TRUE(ends_with_code(signalled("resuming from", "TERM"), 1, "interrupted"));
  ASSERT_TRUE(ends_with_code(script(mpirun + " --out broken"), 0, "resuming from"));
  ASSERT_TRUE(ends_with_code(script(mpirun + " --out whole"), 0, "ranks: 2"));
  expect_same_run("whole", "broken");

  ASSERT_TRUE(ends(0, "train --out alone" + kVggRun));
  const auto losses = column("whole/history.csv", "training_loss");
  for (const auto& [network, loss] : column("alone/history.csv", "training_loss"))
    EXPECT_NEAR(std::stod(losses.at(network)), std::stod(loss), 1e-3) << network;
}

}  // namespace
}  // namespace milgrad
