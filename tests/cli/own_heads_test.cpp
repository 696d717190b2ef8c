// Heads that give less than the built-in ones, or more, through the whole pipeline.
#include "milgrad/engine/layers.h"
#include "milgrad/models/registry.h"
#include "milgrad/tests/cli/program.h"
#include "milgrad/tools/pipeline/evaluate.h"
#include "milgrad/tools/pipeline/feature_training.h"
#include "milgrad/tools/pipeline/predict.h"

namespace milgrad {
namespace {

// What a user may do to a head's code after training.
bool attention_doubled = false;
bool bags_mixed = false;

// With the option `branches` at 0 it is mean pooling, and says nothing of tiles.
class Pooler : public Head {
 public:
  Pooler(Parameters& parameters, const HeadConfig& config)
      : branches_(static_cast<int64_t>(config.option("branches"))),
        penalty_(config.option("penalty")),
        attend_(Linear::xavier(parameters, "attend", config.inputs, std::max<int64_t>(branches_, 1))),
        classify_(
            Linear::xavier(parameters, "classify", config.inputs * std::max<int64_t>(branches_, 1), config.outputs)) {}

  HeadOutput forward(const Tensor& features, const Segments& bags, Noise& /*noise*/) const override {
    if (branches_ == 0) return {.logits = classify_(mean_pool_bags(features, bags))};
    Tensor attention = to_real(attend_(features));
    if (bags_mixed) attention = attention * mean(attention);
    if (attention_doubled) attention = 2 * attention;
    const Tensor pooled = attention_pool(attention, features, bags);
    return {.logits = classify_(reshape(pooled, {bags.count(), branches_ * features.dim(1)})), .attention = attention};
  }

  Tensor own_loss(const Batch& /*batch*/, const HeadOutput& /*output*/) const override {
    return penalty_ + 0 * sum(classify_.bias);
  }

 private:
  int64_t branches_;
  double penalty_;
  Linear attend_, classify_;
};

class Misshapen : public Head {
 public:
  Misshapen(Parameters& parameters, const HeadConfig& config)
      : classify_(Linear::xavier(parameters, "classify", config.inputs, config.outputs)) {}
  HeadOutput forward(const Tensor& features, const Segments& /*bags*/, Noise& /*noise*/) const override {
    return {.logits = classify_(features)};
  }

 private:
  Linear classify_;
};

double loss_scale = 1;

class OwnHeads : public JobTest {
 protected:
  static void SetUpTestSuite() {
    if (is_registered_head("pooler")) return;
    register_head<Pooler>({.name = "pooler", .options = {{"branches", 3}, {"penalty", 0}}, .batch = 4});
    register_head<Misshapen>({.name = "misshapen"});
    const BatchLoss weighted = [](const Batch& batch, const HeadOutput& output) {
      const Tensor misses = -sum(log_softmax(output.logits, 1) * one_hot(batch.labels, 2), 1);
      return loss_scale * mean(batch.column("weight") * misses);
    };
    register_recipe({.name = "weighted", .head = "clam", .columns = {"weight"}, .batch = 2, .loss = weighted});
    const BatchLoss squared = [](const Batch& batch, const HeadOutput& output) {
      return mean(pow(output.logits - batch.column("target.value"), 2));
    };
    register_recipe({.name = "squared", .head = "clam", .loss = squared, .target = "value"});
  }

  MetricsFile train(const std::string& recipe, const Numbers& options = {},
                    const std::string& labels = "job/labels.csv") const {
    return train_on_features(
        {.out = here_ / "run",
         .labels = {here_ / labels},
         .recipe = recipe,
         .folds = 2,
         .epochs = 2,
         .compute = {"cpu"}},
        {.features = here_ / "job/features", .annotations = {here_ / "job/annotations"}, .recipe_options = options},
        {});
  }

  void predict_and_evaluate() const {
    ASSERT_EQ(predict_to_folder({.inputs = {here_ / "job/features/slide_015.h5", here_ / "job/features/slide_016.h5"},
                                 .model = here_ / "run",
                                 .out = here_ / "out"},
                                {}),
              0);
    EXPECT_EQ(column("out/predictions.csv", "p_tumor").at("slide_016"),
              column("run/predictions.csv", "p_tumor").at("slide_016"));
    const MetricsFile metrics =
        evaluate_folder({here_ / "out", {here_ / "job/labels.csv"}, {here_ / "job/annotations"}}, {});
    EXPECT_EQ(metrics.number("/test/slides"), 2);
    EXPECT_TRUE(std::isnan(metrics.number("/test/dice/value")));
  }
};

TEST_F(OwnHeads, AttentionAloneGivesAHeatmapAndNoRegions) {
  train("pooler", {{"branches", 5}});
  predict_and_evaluate();
  EXPECT_EQ(read_table(here_ / "out/slide_016/tiles.csv", {"x"}).header, (ColumnNames{"x", "y", "attention"}));
  EXPECT_TRUE(exists(here_ / "out/slide_016/heatmap.png"));
  EXPECT_FALSE(exists(here_ / "out/slide_016/regions.geojson"));
  EXPECT_TRUE(
      ends(1, "predict job/features --model run --out other", "its head is 'pooler', which this program lacks"));
  EXPECT_TRUE(ends(1, "predict job/features --model run/folds/fold1.safetensors --out other", "one fold of a run"));
  EXPECT_THAT(content_of(here_ / "out/metrics.json"), testing::HasSubstr("localisation is not scored"));
}

TEST_F(OwnHeads, OneThatSaysNothingOfTilesGetsNoMap) {
  train("pooler", {{"branches", 0}, {"penalty", 1000}});
  predict_and_evaluate();
  EXPECT_FALSE(exists(here_ / "out/slide_016/heatmap.png"));
  EXPECT_THAT(content_of(here_ / "out/slide_016/index.html"), testing::HasSubstr("says nothing of single tiles"));
  EXPECT_GT(std::stod(column("run/history.csv", "training_loss").at("fold1")), 1000) << "its own loss is added";
}

TEST_F(OwnHeads, AModelIsNotRunByAHeadThatHasChanged) {
  train("pooler");
  attention_doubled = true;
  EXPECT_FAILS(
      predict_to_folder({.inputs = {here_ / "job/features"}, .model = here_ / "run", .out = here_ / "out"}, {}),
      "has changed since it was trained");
  attention_doubled = false;
}

TEST_F(OwnHeads, OneThatMixesTheBagsOfABatchIsRefused) {
  bags_mixed = true;
  EXPECT_FAILS(train("pooler"), "other logits in a batch than alone");
  bags_mixed = false;
}

TEST_F(OwnHeads, LogitsOfTheWrongShapeAreNamed) {
  EXPECT_FAILS(train("misshapen"), "the head 'misshapen' gave logits of [20, 2]");
}

TEST_F(OwnHeads, ALossReadsItsColumnAndARunIsNotResumedOnceThatOrTheLossHasChanged) {
  const auto write_labels = [&](double weight) {
    std::string table = "slide_id,label,weight\n";
    for (int i = 1; i <= 16; ++i)
      table += fmt::format("slide_{:03},{},{}\n", i, i % 2 == 0 ? "tumor" : "normal", weight);
    here_.write("labels.csv", table);
  };
  EXPECT_FAILS(train("weighted"), "no column is named 'weight'");
  write_labels(1000);
  train("weighted", {}, "labels.csv");
  EXPECT_GT(std::stod(column("run/history.csv", "training_loss").at("fold1")), 100);
  EXPECT_TRUE(ends(0, "predict job/features/slide_016.h5 --model run --out out"));
  EXPECT_NO_THROW(train("weighted", {}, "labels.csv"));
  loss_scale = 2;
  EXPECT_FAILS(train("weighted", {}, "labels.csv"), "the recipe's code");
  loss_scale = 0;
  EXPECT_FAILS(train("weighted", {}, "labels.csv"), "has no gradient");
  loss_scale = 1;
  write_labels(999);
  EXPECT_FAILS(train("weighted", {}, "labels.csv"), "slides and labels");
}

TEST_F(OwnHeads, AHeadServesEveryTargetAndALossOnlyItsOwn) {
  std::string table = "slide_id,days,dead,weight\n";
  for (int i = 1; i <= 16; ++i) table += fmt::format("slide_{:03},{},{},1\n", i, 100 * i, i % 3 > 0);
  const std::filesystem::path labels = here_.write("outcomes.csv", table);
  const LabelOptions number{.table = labels, .value_column = "days"};
  const LabelOptions survival{.table = labels, .time_column = "days", .event_column = "dead"};
  const auto figure = [&](const std::string& recipe, const LabelOptions& target, const std::string& key) {
    const TrainOptions options{.out = here_ / "run",
                               .labels = target,
                               .recipe = recipe,
                               .folds = 2,
                               .epochs = 2,
                               .overwrite = true,
                               .compute = {"cpu"}};
    return train_on_features(options, {.features = here_ / "job/features"}, {}).number("/validation/" + key + "/value");
  };
  EXPECT_GT(figure("pooler", number, "mae"), 0);
  EXPECT_GT(figure("squared", number, "mae"), 0);
  EXPECT_GT(figure("pooler", survival, "c_index"), 0);
  ASSERT_EQ(predict_to_folder(
                {.inputs = {here_ / "job/features/slide_016.h5"}, .model = here_ / "run", .out = here_ / "out"}, {}),
            0);
  EXPECT_TRUE(exists(here_ / "out/slide_016/heatmap.png"));
  EXPECT_FAILS(figure("weighted", number, "mae"), "has a loss or a validation score for classes");
  EXPECT_FAILS(figure("squared", survival, "c_index"), "has a loss or a validation score for a number");
}

}  // namespace
}  // namespace milgrad
