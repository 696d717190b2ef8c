#include "milgrad/tests/cli/program.h"
#include "milgrad/tools/inference/model_file.h"
#include "milgrad/tools/metrics/metrics.h"
#include "milgrad/tools/metrics/metrics_file.h"
#include "milgrad/tools/slide/image.h"

namespace milgrad {
namespace {

const std::string kFromPixels = " --device cpu --backbone resnet18 --weights trunk.safetensors --folds 1 ";
const std::string kBaseline = "train --tiles tiles --recipe tile-baseline --batch 8 --epochs 2" + kFromPixels;

std::string barcode(int patient, int slide = 1) { return fmt::format("TCGA-AA-{:04}-01Z-00-DX{}", patient, slide); }

// Tiles in Kather's layout: 4 training and 4 test patients of 3 tiles, of whom the last has a second slide.
class EndToEnd : public ProgramTest {
 protected:
  void SetUp() override {
    write_safetensors(here_ / "trunk.safetensors", Encoder::seeded_weights("resnet18", 1));
    std::string labels = "slide_id,label\n";
    Random random(1);
    for (int slide = 0; slide < 9; ++slide) {
      const int patient = std::min(slide, 7);
      const std::string id = barcode(patient, slide == 8 ? 2 : 1), label = patient % 2 == 1 ? "MSIMUT" : "MSS";
      if (patient >= 4) labels += fmt::format("{},{}\n", id, label);
      for (const char letter : {'A', 'B', 'C'}) {
        Image tile(32, 32);
        for (uint8_t& byte : tile.pixels) byte = random.below(patient % 2 == 1 ? 100 : 256);
        write_image(here_ / fmt::format("tiles/{}/{}/blk-{}-{}.png", patient < 4 ? "train" : "test", label, letter, id),
                    tile);
      }
    }
    here_.write("labels.csv", labels);
  }
};

TEST_F(EndToEnd, AnInterruptedRunEndsBitIdenticalAndPredictRepeatsItsScores) {
  ASSERT_TRUE(ends(0, kBaseline + "--out whole --threads 1", "positive class: MSIMUT"));
  here_.write("stop.sh",
              "\"$@\" &\nwhile kill -0 $! && ! grep -q 'epoch 1:' .output; do sleep 0.01; done\nkill $!\nwait $!\n");
  ASSERT_TRUE(ends_with_code(run_in(here_, kBaseline + "--out broken --threads 1", "sh stop.sh"), 1, "interrupted"));
  EXPECT_TRUE(ends(2, kBaseline + "--out broken --macenko", "--macenko false instead of true"));
  ASSERT_TRUE(ends(0, kBaseline + "--out broken --only-fold 1 --threads 2", "model: "));
  for (const std::string file : {"/model.safetensors", "/predictions.csv", "/history.csv", "/metrics.json"}) {
    EXPECT_TRUE(same_file("whole" + file, "broken" + file)) << file;
  }

  ASSERT_TRUE(ends(0, "predict tiles/test --model whole --out new --device cpu"));
  const auto trained = column("whole/predictions.csv", "p_MSIMUT"),
             predicted = column("new/predictions.csv", "p_MSIMUT");
  EXPECT_EQ(predicted.at(barcode(4)), trained.at(barcode(4)));
  EXPECT_EQ(predicted.at(barcode(7, 1)), trained.at("TCGA-AA-0007"));
  EXPECT_EQ(predicted.at(barcode(7, 2)), trained.at("TCGA-AA-0007"));
  EXPECT_THAT(content_of(here_ / "new" / barcode(4) / "tiles.csv"), testing::HasSubstr("blk-C-" + barcode(4)));
  EXPECT_TRUE(exists(here_ / "new" / barcode(4) / "top_tiles.png"));
  EXPECT_TRUE(ends(0, "evaluate new --labels labels.csv", "test (4 slides)"));

  const std::string damaged = "tiles/test/MSS/blk-B-" + barcode(4) + ".png";
  here_.write(damaged, "not a picture");
  EXPECT_TRUE(ends(1, "predict tiles/test --model whole --out new --device cpu", damaged));
  EXPECT_EQ(column("new/predictions.csv", "prediction").size(), 4);
  EXPECT_TRUE(ends(1, kBaseline + "--out other", damaged));
}

TEST_F(EndToEnd, TheDeployedThresholdFitsTheDeployedNetwork) {
  ASSERT_TRUE(ends(0, kBaseline + "--out run"));
  ASSERT_TRUE(ends(0, "predict tiles/train --model run --out new --device cpu --no-maps"));
  ScoredSlides own;
  for (int patient = 0; const auto& [id, text] : column("new/predictions.csv", "p_MSIMUT")) {
    own.probabilities.insert(own.probabilities.end(), {1 - std::stod(text), std::stod(text)});
    own.labels.push_back(patient++ % 2);
  }
  const MetricsFile metrics(here_ / "run/metrics.json");
  EXPECT_NEAR(metrics.number("/threshold"), choose_threshold(own), 1e-7);
  EXPECT_EQ(metrics.number("/threshold"), load_model(here_ / "run").info.threshold);
  EXPECT_GT(std::abs(metrics.number("/threshold") - metrics.number("/folds/0/test/threshold")), 1e-6);
}

TEST_F(EndToEnd, PredictPoolsThePatientsOfASlideTable) {
  ASSERT_TRUE(ends(0, kBaseline + "--out run"));
  for (const char letter : {'A', 'B', 'C'}) {
    for (const int slide : {1, 2}) {
      create_directories(here_ / fmt::format("new/s{}", slide));
      copy_file(here_ / fmt::format("tiles/test/MSIMUT/blk-{}-{}.png", letter, barcode(7, slide)),
                here_ / fmt::format("new/s{}/{}.png", slide, letter));
    }
  }
  here_.write("slides.csv", "FILENAME,PATIENT\ns1,p7\ns2,p7\n");
  ASSERT_TRUE(ends(0, "predict new --model run --device cpu --slide-table slides.csv --out out"));
  const std::string trained = column("run/predictions.csv", "p_MSIMUT").at("TCGA-AA-0007");
  EXPECT_THAT(column("out/predictions.csv", "p_MSIMUT"),
              testing::ElementsAre(testing::Pair("s1", trained), testing::Pair("s2", trained)));
  EXPECT_EQ(column("out/predictions.csv", "case_id").at("s2"), "p7");
}

TEST_F(EndToEnd, AJobsCountOfTasksDoesntStartMpi) {
  EXPECT_TRUE(
      ends_with_code(run_in(here_, kBaseline + "--out run", "SLURM_STEP_NUM_TASKS=4 PMI_SIZE=4"), 0, "model: "));
}

TEST_F(EndToEnd, NamesWhatIsWrongAndNeverTakesOtherWeights) {
  EXPECT_TRUE(ends(1, "train --tiles tiles --folds 1 --out run --device cpu", "timm/vgg19.tv_in1k"));
  EXPECT_TRUE(ends(2, "train --tiles tiles --recipe clam-sb --out run" + kFromPixels, "attention-contrastive"));
  EXPECT_TRUE(ends(2, kBaseline + "--out run --only-fold 2", "from 1 to 1"));
  EXPECT_TRUE(ends(2, kBaseline + "--out run --big", "--big is for --features"));
  EXPECT_TRUE(ends(2, kBaseline + "--out run --tile-size 16", "from 32"));
  EXPECT_TRUE(ends(1, kBaseline + "--out run --rate 1e30", "not finite"));
}

using DISABLED_EndToEnd = EndToEnd;  // NOLINT(readability-identifier-naming)

TEST_F(DISABLED_EndToEnd, TrainsFromSlidesAndDrawsAttention) {
  write_synthetic_cohort(here_ / "job", {.slides = 8, .test_slides = 2, .min_tiles = 20, .max_tiles = 30, .mpp = 2});
  ASSERT_TRUE(ends(
      0, "train --slides job/slides --labels job/labels.csv --mpp 2 --tile-size 64 --macenko --epochs 1 --out run" +
             kFromPixels));
  EXPECT_EQ(read_safetensors(here_ / "run/model.safetensors").metadata.at("extra.macenko"), "1");
  ASSERT_TRUE(ends(0, "predict job/slides --model run --out new --device cpu"));
  const auto predicted = column("new/predictions.csv", "p_tumor"), trained = column("run/predictions.csv", "p_tumor");
  int compared = 0;
  for (const auto& [id, set] : column("run/predictions.csv", "set")) {
    EXPECT_TRUE(exists(here_ / "new" / id / "heatmap.png"));
    if (set != "test") continue;
    EXPECT_EQ(predicted.at(id), trained.at(id));
    ++compared;
  }
  EXPECT_EQ(compared, 2);
}

TEST_F(DISABLED_EndToEnd, PrintsBothTables) {
  ASSERT_TRUE(ends(
      0, "table end-to-end --tiles tiles --external tiles/test --external-labels labels.csv --epochs 1 --out table" +
             kFromPixels));
  const double auc = MetricsFile(here_ / "table/contrastive/metrics.json").number("/test/auc/value");
  const std::string table = content_of(here_ / "table/table.md");
  EXPECT_THAT(table.substr(table.find("external set")), testing::HasSubstr(fmt::format("contrastive | {:.3f} |", auc)));
}

}  // namespace
}  // namespace milgrad
