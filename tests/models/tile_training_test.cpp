#include "milgrad/models/end_to_end/tile_training.h"

#include <set>

#include "milgrad/models/stored.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/tests/support/models.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

constexpr int kSide = 32;

// Noise, in which every other tile of an odd patient is redder.
TileSource noisy_tiles(int threads = 1) {
  const auto load = [](const TilePick& pick, uint8_t* out) {
    Random random = Random(pick.patient).fork(pick.tile).fork(pick.orientation);
    const int red = pick.patient % 2 == 1 && pick.tile % 2 == 0 ? 120 : 0;
    for (int i = 0; i < kSide * kSide * 3; ++i) out[i] = random.below(128) + (i % 3 == 0 ? red : 0);
  };
  return {kSide, [=] { return load; }, threads};
}

// In bags of 4 these make 10, so that the last step of 3 bags has one.
const TileSplit kSplit{.training = {{0, 8, 0}, {1, 9, 1}, {2, 3, 0}, {3, 8, 1}, {4, 8, 0}},
                       .validation = {{6, 8, 0}, {7, 8, 1}, {8, 3, 0}, {9, 40, 1}}};

TileTraining small_training(TileRecipe recipe, const std::string& backbone = "resnet18", bool as_published = false) {
  TileTraining training = TileTraining::of(recipe, backbone, as_published);
  training.net.backbone.width = 4;
  training.net.cells = 1;
  training.net.feature = training.net.hidden = 16;
  training.bags.bag_size = training.net.attention ? 4 : 1;
  training.bags.bags_a_step = training.net.attention ? 3 : 12;
  training.epochs = 2;
  training.rule.rate = as_published ? 1e-5 : 3e-3;
  return training;
}

std::string weights_of(const TileNet& net) {
  StateDict state;
  store(net.parameters(), state);
  return fingerprint(state);
}

TEST(TileBags, StayWithinAPatientAndBalanceTheClasses) {
  const std::vector<TilePatient> patients{{0, 80, 0}, {1, 77, 0}, {2, 5, 1}, {3, 24, 1}};
  const std::vector<TileBatch> batches = plan_epoch(patients, {}, 0, Random(1));
  std::vector<int> bags_of_class(2);
  std::set<int> orientations;
  for (const TileBatch& batch : batches) {
    ASSERT_EQ(batch.tiles.size(), 8 * batch.labels.size());
    for (size_t i = 0; i < batch.tiles.size(); ++i) {
      const TilePick& pick = batch.tiles[i];
      EXPECT_EQ(pick.patient, batch.tiles[i / 8 * 8].patient);
      EXPECT_EQ(patients[pick.patient].label, batch.labels[i / 8]);
      EXPECT_LT(pick.tile, patients[pick.patient].tiles);
      orientations.insert(pick.orientation);
    }
    for (const int label : batch.labels) ++bags_of_class[label];
  }
  EXPECT_EQ(bags_of_class, (std::vector{12, 12}));
  EXPECT_EQ(orientations.size(), 8);
  EXPECT_NE(batches[0].tiles, plan_epoch(patients, {}, 1, Random(1))[0].tiles);
}

TEST(TileBags, AsPublishedMixAClassAndAreRedrawnEverySecondEpoch) {
  const BagDrawing drawing = TileTraining::of(TileRecipe::kAttentionContrastive, "vgg19", true).bags;
  const auto bags_in = [&](int epoch) {
    std::set<std::set<int>> bags;
    for (const TileBatch& batch : plan_epoch({{0, 44, 0}, {1, 52, 0}, {2, 16, 1}}, drawing, epoch, Random(1))) {
      for (size_t first = 0; first < batch.tiles.size(); first += 8) {
        std::set<int> bag;
        for (const TilePick& pick : std::span(batch.tiles).subspan(first, 8))
          bag.insert(100 * pick.patient + pick.tile);
        bags.insert(bag);
      }
    }
    return bags;
  };
  std::set<int> seen;
  for (const std::set<int>& bag : bags_in(0)) seen.insert(bag.begin(), bag.end());
  EXPECT_EQ(seen.size(), 112);
  EXPECT_EQ(bags_in(0).size(), 14);  // Within patients there would be 15.
  EXPECT_EQ(bags_in(0), bags_in(1));
  EXPECT_NE(bags_in(1), bags_in(2));
}

TEST(TileTraining, EveryRecipeLearns) {
  for (const TileRecipe recipe :
       {TileRecipe::kAttentionContrastive, TileRecipe::kAttention, TileRecipe::kTileBaseline}) {
    TileTraining training = small_training(recipe);
    training.epochs = 10;
    const TileNet net(Device::cpu(), training.net, 1);
    const std::vector<TileEpoch> history = fit(net, training, noisy_tiles(), kSplit);
    EXPECT_LT(history.back().training_loss, history[0].training_loss);
    const TileEpoch best = history[best_epoch(history)];
    EXPECT_EQ(best.average_precision, 1);
    // The weights that stay are the best epoch's.
    const std::vector<Scores> scores = score_patients(net, noisy_tiles(), kSplit.validation, training.bags.bag_size);
    double loss = 0;
    for (size_t i = 0; i < scores.size(); ++i) loss -= std::log(scores[i].predictions[kSplit.validation[i].label]);
    EXPECT_FLOAT_EQ(loss / 4, best.validation_loss);
  }
}

TEST(TileTraining, TheBestEpochHasTheHighestPrecisionAndThenTheLowestLoss) {
  EXPECT_EQ(best_epoch({{1, 0.1, 0.8}, {1, 0.6, 0.9}, {1, 0.5, 0.9}, {1, 0.7, 0.9}}), 2);
  EXPECT_EQ(best_epoch({{1, NAN, NAN}, {2, NAN, NAN}}), 1);
  TileTraining training = small_training(TileRecipe::kAttention);
  training.rule.rate = 0;
  training.epochs = 9;
  training.patience = 2;
  EXPECT_EQ(fit(TileNet(Device::cpu(), training.net, 1), training, noisy_tiles(), kSplit).size(), 3);
}

TEST(TileTraining, EveryChunkGivesTheSameGradients) {
  const Device device = Device::reference();
  const TileTraining training = small_training(TileRecipe::kAttentionContrastive);
  const std::vector<TileBatch> batches = plan_epoch(kSplit.training, {.bag_size = 2, .bags_a_step = 3}, 0, Random(1));
  const Tensor rgb = TileFeed(device, noisy_tiles(), batches).next();
  const auto gradient = [&](int64_t chunk) {
    const TileNet net(device, training.net, 1);
    Noise noise(1);
    backward(training.loss(net.forward(rgb, 3, noise, chunk), indices_of(device, batches[0].labels)));
    return whole_gradient(net.parameters().trained());
  };
  for (const int64_t chunk : {1, 4, 5}) EXPECT_LE(relative_distance(gradient(chunk), gradient(6)), 1e-12) << chunk;
}

// The broken run is stopped again and again, in training and in validation, and has other loading threads.
TEST(TileTraining, AResumedRunEndsBitIdentical) {
  const ScratchFolder folder;
  const Device device = Device::cpu(Precision::kInt16);
  for (TileTraining training :
       {small_training(TileRecipe::kAttentionContrastive), small_training(TileRecipe::kTileBaseline),
        small_training(TileRecipe::kAttentionContrastive, "vgg19", true)}) {
    training.chunk = 5;
    const TileNet unbroken(device, training.net, 1);
    const std::vector<TileEpoch> history = fit(unbroken, training, noisy_tiles(), kSplit);
    std::optional<StateDict> checkpoint;
    int stops = 0;
    for (bool done = false; !done;) {
      int calls = 0;
      const TileHooks hooks{.save = [&](const StateDict& state) { write_safetensors(folder / "saved", state); },
                            .progress = [&](auto...) { require(++calls <= (stops % 2 == 0 ? 1 : 5), "stopped"); }};
      const TileNet net(device, training.net, 1);
      try {
        const std::vector<TileEpoch> resumed = fit(net, training, noisy_tiles(3), kSplit, hooks, checkpoint);
        EXPECT_EQ(resumed, history);
        EXPECT_EQ(weights_of(net), weights_of(unbroken));
        done = true;
      } catch (const Error& error) {
        ASSERT_STREQ(error.what(), "stopped");
        ASSERT_LT(++stops, 20);
        checkpoint = read_safetensors(folder / "saved");
      }
    }
    EXPECT_GE(stops, 4);
  }
}

TEST(TileTraining, ALossThatIsNotFiniteStopsTheRunAndSavesNothing) {
  TileTraining training = small_training(TileRecipe::kAttentionContrastive);
  const TileNet net(Device::cpu(), training.net, 1);
  int saves = 0;
  const TileHooks hooks{.save = [&](const StateDict&) { ++saves; },
                        .on_epoch = [&](auto&) { net.parameters().all().back().tensor.fill(NAN); }};
  EXPECT_FAILS(fit(net, training, noisy_tiles(), kSplit, hooks), "by step 5: the loss is");
  EXPECT_EQ(saves, 1);

  // Nor does an interruption save weights that the loss has not shown to be broken yet.
  const TileHooks stopping{.save = hooks.save, .progress = [](auto...) { fail("stopped"); }};
  const TileNet broken(Device::cpu(), training.net, 1);
  broken.parameters().all().back().tensor.fill(NAN);
  EXPECT_FAILS(fit(broken, training, noisy_tiles(), kSplit, stopping), "head.attention.2.weight' is not finite");
  EXPECT_EQ(saves, 1);
}

TEST(TileTraining, ALoadersFailureReachesTheCaller) {
  const TileTraining training = small_training(TileRecipe::kAttention);
  TileSource source = noisy_tiles(4);
  source.make_loader = [] { return [](const TilePick& pick, uint8_t*) { fail("tile {} is damaged", pick.tile); }; };
  EXPECT_FAILS(fit(TileNet(Device::cpu(), training.net, 1), training, source, kSplit), "is damaged");
}

TEST(TileScoring, AFewTilesMakeOneShortBag) {
  const Device device = Device::cpu();
  const TileNet net(device, small_training(TileRecipe::kAttention).net, 1);
  const std::vector<TileBatch> all{{.tiles = {{1, 0}, {1, 1}, {1, 2}}}};
  Noise none;
  const TileNetOutput bag = net.forward(TileFeed(device, noisy_tiles(), all).next(), 1, none);
  const Scores score = score_patients(net, noisy_tiles(), {{0, 40}, {1, 3}}, 8)[1];
  EXPECT_NEAR(score.predictions[1], sigmoid(bag.logits).values()[1], 1e-6);
  EXPECT_EQ(score.shown(score.attention), bag.scores.floats());
}

TEST(TileScoring, ABaselineTakesTheMedianOverTiles) {
  const TileNet net(Device::cpu(), small_training(TileRecipe::kTileBaseline).net, 1);
  const Scores score = score_patients(net, noisy_tiles(), {{1, 4}}, 1)[0];
  std::vector<float> tiles(4);
  for (int tile = 0; tile < 4; ++tile) tiles[tile] = score.tile_probability[2 * tile + 1];
  std::ranges::sort(tiles);
  EXPECT_NEAR(score.predictions[1], (tiles[1] + tiles[2]) / 2, 1e-6);
}

TEST(TileScoring, LinearPoolingGivesTheSameAttentionForEitherSign) {
  const TileNet net(Device::cpu(), small_training(TileRecipe::kAttention, "resnet18", true).net, 1);
  const Scores before = score_patients(net, noisy_tiles(), {{1, 16}}, 8)[0];
  const Tensor last = net.parameters().all().back().tensor;
  last.copy_from(-detach(last));
  const Scores after = score_patients(net, noisy_tiles(), {{1, 16}}, 8)[0];
  EXPECT_EQ(after.attention, before.attention);
  EXPECT_NEAR(after.predictions[1], before.predictions[1], 1e-6);
}

}  // namespace
}  // namespace milgrad
