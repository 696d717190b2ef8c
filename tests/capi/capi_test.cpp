#include <future>
#include <numeric>

#include "milgrad/models/stored.h"
#include "milgrad/tests/cli/program.h"
#include "milgrad/tests/cli/study.h"
#include "milgrad/tools/capi/milgrad.h"
#include "milgrad/tools/inference/model_file.h"
#include "milgrad/tools/inference/tile_model.h"

namespace milgrad {
namespace {

using testing::HasSubstr;
using LoadedModel = std::unique_ptr<milgrad_model, decltype(&milgrad_free_model)>;

// A result's arrays, copied.
struct Answer {
  std::vector<double> probabilities;
  std::vector<float> attention;
  std::vector<int64_t> corners;
  std::string unchecked;
};

Answer answer_of(const std::function<milgrad_status(milgrad_result**)>& call) {
  milgrad_result* result = nullptr;
  require(call(&result) == MILGRAD_OK, "{}", milgrad_message());
  Answer answer{{result->probabilities, result->probabilities + result->classes},
                {result->attention, result->attention + result->tiles * result->classes}};
  if (result->corners != nullptr) answer.corners.assign(result->corners, result->corners + 2 * result->tiles);
  if (result->unchecked != nullptr) answer.unchecked = result->unchecked;
  milgrad_free_result(result);
  return answer;
}

class CApi : public JobTest {
 protected:
  LoadedModel load(const std::string& name = "job/run") const {
    milgrad_model* model = nullptr;
    const milgrad_options options{.device = "cpu", .threads = 2};
    require(milgrad_load((here_ / name).c_str(), &options, &model) == MILGRAD_OK, "{}", milgrad_message());
    return {model, milgrad_free_model};
  }
  Answer from_file(const LoadedModel& model, const std::string& name) const {
    return answer_of([&](auto out) { return milgrad_predict_file(model.get(), (here_ / name).c_str(), {}, {}, out); });
  }
  static Answer from_tiles(const LoadedModel& model, const std::vector<uint8_t>& rgb) {
    const int64_t tiles = std::ssize(rgb) / kTileBytes;
    return answer_of([&](auto out) { return milgrad_predict_tiles(model.get(), rgb.data(), tiles, 64, {}, {}, out); });
  }
  std::vector<uint8_t> tiles_of(const std::string& slide) const {
    const CutSlide cut = SlideCutter({{.mpp = 2, .size = 64}}).cut({"slide", here_ / slide});
    std::vector<uint8_t> rgb(cut.tiles.size() * kTileBytes);
    TileReader(*cut.slide, cut.tiling).read(cut.tiles, rgb.data());
    return rgb;
  }

  static constexpr int64_t kTileBytes = 64 * 64 * 3;
  static constexpr const char *kSlide = "job/slides/slide_016.tiff", *kFeatures = "job/features/slide_016.h5";
};

TEST_F(CApi, EveryKindOfInputGivesTheCommandLinesAnswer) {
  const LoadedModel model = load();
  EXPECT_STREQ(milgrad_class_name(model.get(), 1), "tumor");
  EXPECT_EQ(milgrad_class_name(model.get(), milgrad_class_count(model.get())), nullptr);
  EXPECT_EQ(milgrad_tile_size(model.get()), 64);
  EXPECT_EQ(milgrad_tile_mpp(model.get()), 2);

  const Answer slide = from_file(model, kSlide);
  ASSERT_TRUE(ends(0, fmt::format("predict {} --model job/run --out out --device cpu", kSlide)));
  EXPECT_NEAR(slide.probabilities[1], std::stod(column("out/predictions.csv", "p_tumor").at("slide_016")), 1e-8);
  const Table table = read_table(here_ / "out/slide_016/tiles.csv", {"attention"});
  ASSERT_EQ(2 * table.rows.size(), slide.corners.size());
  for (size_t tile = 0; tile < table.rows.size(); ++tile) {
    EXPECT_EQ(std::stoll(table.rows[tile][table.column({"y"})]), slide.corners[2 * tile + 1]);
    EXPECT_EQ(std::stof(table.rows[tile][table.column({"attention"})]), slide.attention[2 * tile + 1]);
  }

  const int64_t tiles = std::ssize(table.rows);
  std::vector<float> features(tiles * 512);
  read_features(here_ / kFeatures, features);
  const auto in_memory = [&](auto out) {
    return milgrad_predict_features(model.get(), features.data(), tiles, 512, out);
  };
  for (const Answer& other : {from_file(model, kFeatures), from_tiles(model, tiles_of(kSlide)), answer_of(in_memory)}) {
    EXPECT_EQ(other.probabilities, slide.probabilities);
    EXPECT_EQ(other.attention, slide.attention);
  }
  EXPECT_EQ(slide.unchecked, "");
  EXPECT_THAT(answer_of(in_memory).unchecked, HasSubstr("could not be checked"));
}

TEST_F(CApi, AModelThatReadsPixelsTakesTilesAndSlides) {
  const TileModel net{{.backbone = {"resnet18"}}, 64, 8};
  Model stored{{.recipe = "attention", .classes = {"a", "b"}, .identity = {.mpp = 2, .tile_size = 64}, .tiling = {2}}};
  net.describe_in(stored.info);
  StateDict weights;
  store(TileNet(Device::cpu(), net.net, 1).parameters(), weights);
  stored.add_member(weights);
  save_model(here_ / "net.safetensors", stored);

  const LoadedModel model = load("net.safetensors");
  const Answer slide = from_file(model, kSlide), tiles = from_tiles(model, tiles_of(kSlide));
  EXPECT_EQ(tiles.probabilities, slide.probabilities);
  EXPECT_EQ(tiles.attention, slide.attention);
  EXPECT_FAILS(from_file(model, kFeatures), "holds features");
  EXPECT_TRUE(ends(2, "weights pack net.safetensors --out packed.safetensors", "needs no other file"));
}

TEST_F(CApi, BadInputGetsAStatusAndAMessage) {
  const auto outcome = [](milgrad_status status) { return fmt::format("{}: {}", int{status}, milgrad_message()); };
  const LoadedModel model = load();
  milgrad_model* none = model.get();
  const std::filesystem::path junk = here_.write("junk.svs", "not a slide");
  EXPECT_THAT(outcome(milgrad_load(junk.c_str(), nullptr, &none)), HasSubstr("1: " + junk.string()));
  EXPECT_EQ(none, nullptr);
  EXPECT_EQ(outcome(milgrad_load(nullptr, nullptr, &none)), "2: `path` is null");
  const milgrad_options wrong{.device = "tpu"};
  EXPECT_EQ(milgrad_load((here_ / "job/run").c_str(), &wrong, &none), MILGRAD_WRONG_USAGE);

  milgrad_result* result = nullptr;
  std::vector<float> features(2 * 512);
  features[600] = NAN;
  const auto predict = [&](int64_t tiles, int64_t width) {
    return outcome(milgrad_predict_features(model.get(), features.data(), tiles, width, &result));
  };
  EXPECT_EQ(predict(2, 512), "2: the features of tile 1 are not all finite");
  EXPECT_EQ(predict(1, 100), "2: there are 100 features a tile, and the model takes 512");
  EXPECT_THAT(predict(-1, 512), HasSubstr("2: `tiles` must be"));
  const std::vector<uint8_t> rgb(kTileBytes);
  EXPECT_THAT(outcome(milgrad_predict_tiles(model.get(), rgb.data(), 1, 32, {}, {}, &result)), HasSubstr("takes 64"));
  EXPECT_EQ(outcome(milgrad_predict_file(nullptr, "a", {}, {}, &result)), "2: `model` is null");
  EXPECT_FAILS(from_file(model, "junk.svs"), "junk.svs");
  EXPECT_FAILS(from_file(model, "job/features"), "more than one slide");
  EXPECT_EQ(result, nullptr);
}

TEST_F(CApi, TheCallbackCanCancelAndTheModelLivesOn) {
  const LoadedModel model = load();
  const Answer before = from_file(model, kSlide);
  const std::vector<uint8_t> rgb = tiles_of(kSlide);
  const std::filesystem::path slide = here_ / kSlide;
  const milgrad_progress second_call_cancels = [](const char*, double, void* calls) {
    return ++*static_cast<int*>(calls) % 2 == 0 ? 1 : 0;
  };
  int calls = 0;
  milgrad_result* result = nullptr;
  EXPECT_EQ(milgrad_predict_file(model.get(), slide.c_str(), second_call_cancels, &calls, &result), MILGRAD_CANCELLED);
  EXPECT_EQ(milgrad_predict_tiles(model.get(), rgb.data(), 9, 64, second_call_cancels, &calls, &result),
            MILGRAD_CANCELLED);
  EXPECT_EQ(calls, 4);

  const milgrad_progress predicts = [](const char*, double, void* same_model) {
    milgrad_result* inner = nullptr;
    EXPECT_EQ(milgrad_predict_file(static_cast<milgrad_model*>(same_model), "a", {}, {}, &inner), MILGRAD_WRONG_USAGE);
    return 1;
  };
  EXPECT_EQ(milgrad_predict_file(model.get(), slide.c_str(), predicts, model.get(), &result), MILGRAD_CANCELLED);
  const milgrad_progress throws = [](const char*, double, void*) -> int { throw 1; };
  EXPECT_EQ(milgrad_predict_file(model.get(), slide.c_str(), throws, {}, &result), MILGRAD_FAILED);
  EXPECT_EQ(from_file(model, kSlide).attention, before.attention);
}

TEST_F(CApi, ThreadsMayShareModels) {
  const LoadedModel models[] = {load(), load()};
  const std::vector<float> expected = from_file(load(), kFeatures).attention;
  std::vector<std::future<Answer>> answers(8);
  for (int i = 0; i < 8; ++i) {
    answers[i] =
        std::async(std::launch::async, [&, i] { return from_file(models[i % 2], i < 4 ? kSlide : kFeatures); });
  }
  for (std::future<Answer>& answer : answers) EXPECT_EQ(answer.get().attention, expected);
}

TEST_F(CApi, APackedModelNeedsNoOtherFile) {
  copy("job/encoder.safetensors", "moved.safetensors");
  ASSERT_TRUE(ends(0, "weights pack job/run --weights moved.safetensors --out packed.safetensors", "resnet18"));
  // A bare checkpoint says nothing of its features until it is packed.
  ASSERT_TRUE(ends(0, "weights convert job/run/folds/fold1.safetensors --clam-names --out head.pt"));
  EXPECT_TRUE(ends(2, "weights pack head.pt --out head.safetensors", "state --encoder"));
  EXPECT_TRUE(ends(2, "weights pack head.pt --out head.safetensors" + kEncoderOptions, "--input-size"));
  ASSERT_TRUE(ends(0, "weights pack head.pt --out head.safetensors --input-size 64" + kEncoderOptions));
  remove(here_ / "moved.safetensors");
  EXPECT_EQ(from_file(load("packed.safetensors"), kSlide).attention, from_file(load(), kSlide).attention);
  EXPECT_EQ(from_file(load("head.safetensors"), kSlide).attention, from_file(load("head.pt"), kFeatures).attention);

  write_safetensors(here_ / "other.safetensors", Encoder::seeded_weights("resnet18", 2));
  EXPECT_TRUE(
      ends(1, "weights pack job/run --weights other.safetensors --out a.safetensors", "cannot use this encoder"));
  EXPECT_TRUE(ends(1, "weights pack job/run --mpp 1 --out a.safetensors", "cannot use this encoder"));
  EXPECT_TRUE(ends(2, "weights pack job/run --out packed.safetensors", "exists"));
  EXPECT_TRUE(ends(2, "weights pack packed.safetensors --out a.safetensors", "already"));
}

using CApiStudy = StudyTest;

TEST_F(CApiStudy, ARiskAndItsFlagAreTheCommandLines) {
  ASSERT_TRUE(ends(0, kTrainStudy + kSurvivalColumns + "--out run"));
  const std::vector<float> odd = graded_features(5, 1);
  write_bag("odd", odd);
  ASSERT_TRUE(ends(0, "predict odd.h5 --model run --no-maps --out out"));
  milgrad_model* loaded = nullptr;
  ASSERT_EQ(milgrad_load((here_ / "run").c_str(), nullptr, &loaded), MILGRAD_OK);
  const LoadedModel model(loaded, milgrad_free_model);
  EXPECT_STREQ(milgrad_target(loaded), "survival");
  EXPECT_EQ(milgrad_class_count(loaded), 0);

  milgrad_result* result = nullptr;
  ASSERT_EQ(milgrad_predict_features(loaded, odd.data(), kTiles, kWidth, &result), MILGRAD_OK);
  EXPECT_EQ(result->probabilities, nullptr);
  EXPECT_NEAR(result->value, cell("out/predictions.csv", "odd", "risk"), 1e-6);
  EXPECT_NEAR(result->disagreement, cell("out/predictions.csv", "odd", "disagreement"), 1e-6);
  EXPECT_NEAR(std::accumulate(result->evidence, result->evidence + kTiles, 0.0), result->value, 1e-4);
  EXPECT_EQ(result->unfamiliar, 1);
  EXPECT_GT(result->tile_unfamiliarity[kTiles - 1], 1);
  milgrad_free_result(result);

  ASSERT_EQ(milgrad_predict_file(loaded, (here_ / "study/s31a.h5").c_str(), {}, {}, &result), MILGRAD_OK);
  EXPECT_EQ(result->unfamiliar, 0);
  milgrad_free_result(result);
}

}  // namespace
}  // namespace milgrad
