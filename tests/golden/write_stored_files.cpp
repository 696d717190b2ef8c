// Made stored/, with the release as the program:
//
//     MILGRAD_GOLDEN_RELEASE=/path/to/its/milgrad build/bin/test_golden
//         --gtest_also_run_disabled_tests --gtest_filter=DISABLED_*
//
// Those files stand for what users have on their disks, so never make them again with a later program. The slides, the
// tiles and the first weights are all generated. finished-run/model.safetensors is whole, and every other network is a
// skeleton.
#include "milgrad/engine/random.h"
#include "milgrad/tests/golden/golden.h"
#include "milgrad/tools/slide/synthetic.h"

namespace milgrad {
namespace {

class DISABLED_StoredFiles : public GoldenTest {  // NOLINT(readability-identifier-naming)
 protected:
  // Twelve patients with three tiles of noise each. Those of class 1 are darker.
  void write_tiles() const {
    constexpr int kPatients = 12, kTrainingPatients = 8, kTiles = 3, kSide = 32;
    constexpr int kShade = 60;  // A few shades keep the files small.
    Random random(1);
    for (int patient = 0; patient < kPatients; ++patient) {
      const int label = patient % 2;
      const std::string folder =
          fmt::format("tiles/{}/{}/patient_{:02}", patient < kTrainingPatients ? "train" : "test", label, patient);
      for (int index = 0; index < kTiles; ++index) {
        Image tile(kSide, kSide);
        for (uint8_t& sample : tile.pixels) sample = kShade * random.below(4 - label);
        write_image(here_ / folder / fmt::format("{}.png", index), tile);
      }
    }
  }

  // Copies a file or a folder to stored/.
  void store(const std::filesystem::path& name) const {
    if (is_directory(here_ / name)) {
      for (const auto& entry : std::filesystem::directory_iterator(here_ / name)) store(name / entry.path().filename());
      return;
    }
    const std::string destination = kGoldenFolder / "stored" / name;
    if (name.extension() == ".safetensors" && name != "finished-run/model.safetensors") {
      write_whole(destination + ".skeleton", skeleton_of(content(name)));
    } else {
      write_whole(destination, content(name));
    }
  }
};

TEST_F(DISABLED_StoredFiles, AreWritten) {
  ASSERT_NE(std::getenv("MILGRAD_GOLDEN_RELEASE"), nullptr);
  ASSERT_FALSE(exists(kGoldenFolder / "stored"));
  write_synthetic_cohort(here_.path(), {.slides = 12, .test_slides = 4, .min_tiles = 20, .max_tiles = 30, .mpp = 4});
  write_encoder();
  milgrad(kExtractSmall + "slides --out features");
  milgrad(kFinishedRun);
  milgrad(kUnfinishedRun + "--only-fold 1");
  milgrad(kStoredPrediction);
  for (const char* picture : {"features/tissue", "predicted/slide_010/heatmap.png", "predicted/slide_010/index.html",
                              "predicted/slide_011/heatmap.png", "predicted/slide_011/index.html"}) {
    remove_all(here_ / picture);  // They are large, and no command reads them.
  }

  write_tiles();
  write_trunk();
  here_.write("stop.sh",
              "\"$@\" &\nwhile kill -0 $! && ! grep -q 'fold2, epoch 1:' .output; do sleep 0.01; done\n"
              "kill $!\nwait $!\n");
  milgrad(kUnfinishedTileRun, "sh stop.sh", 1);
  milgrad(kTrainOnTiles + "--bag-size 3 --batch 4 --folds 1 --epochs 1 --out tile-run");
  rename(here_ / "tile-run/model.safetensors", here_ / "tile-model.safetensors");

  for (const char* name : {"slides/slide_011.tiff", "annotations", "labels.csv", "features", "finished-run",
                           "unfinished-run", "predicted", "tiles", "unfinished-tile-run", "tile-model.safetensors"}) {
    store(name);
  }
}

}  // namespace
}  // namespace milgrad
