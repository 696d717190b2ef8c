#include "milgrad/models/encoders/encoder.h"
#include "milgrad/models/end_to_end/tile_net.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/tests/support/models.h"

namespace milgrad {
namespace {

TEST(Models, EveryRecipePassesTheGradientCheck) {
  for (const ModelCase& model : model_cases(2)) {
    const ModelCase::Instance instance = model.make(Device::reference());
    EXPECT_THAT(gradcheck(instance.loss, instance.parameters, {.max_entries = 0, .directions = 2}), Passes())
        << model.name;
  }
}

TEST(Models, TheCpuGivesTheReferencesLossAndGradient) {
  expect_every_model_agrees(Device::cpu());
  expect_every_model_agrees(Device::cpu(Precision::kInt16));
}

TEST(TileNet, HasThePapersParameterCount) {
  EXPECT_EQ(TileNet(Device::cpu(), {}, 1).parameters().trained_size(), 50'305'345);
}

TEST(TileNet, TakesABatchOfOneBag) {
  const Device device = Device::cpu();
  const TileNet model(device, {.backbone = {"resnet18", 4, 4}, .feature = 8, .hidden = 8}, 1);
  const Tensor rgb = OpCase{.inputs = {{{3, 32, 32, 3}, CaseInput::kPixels}}}.make_inputs(device)[0];
  Noise noise(1);
  const TileNetOutput output = model.forward(rgb, 1, noise);
  const Tensor label = indices_of(device, {1});
  EXPECT_EQ(TileNetLoss{Contrast::kBags}(output, label).item(), TileNetLoss{Contrast::kNone}(output, label).item());
  EXPECT_GT(TileNetLoss{Contrast::kPairs}(output, label).item(), TileNetLoss{Contrast::kNone}(output, label).item());
}

TEST(Encoder, ATilesFeaturesDoNotDependOnItsBatch) {
  const Encoder encoder(Device::cpu(Precision::kInt16), "resnet50", Encoder::seeded_weights("resnet50", 1));
  ASSERT_EQ(encoder.width(), 1024);
  constexpr int64_t kTile = 75 * 75 * 3;
  Encoder::Lane lane(encoder, 75);
  for (Random random(1); uint8_t & byte : std::span(lane.pixels(), 13 * kTile)) byte = random.below(256);
  std::vector<float> batch(13 * 1024), alone(1024);
  lane.encode(13, batch.data());
  std::copy_n(lane.pixels() + 12 * kTile, kTile, lane.pixels());
  lane.encode(1, alone.data());
  EXPECT_EQ(alone, std::vector(batch.end() - 1024, batch.end()));
  EXPECT_NE(alone, std::vector(batch.begin(), batch.begin() + 1024));
}

TEST(Encoder, RefusesAnotherNetworksWeights) {
  EXPECT_FAILS(Encoder(Device::cpu(), "resnet50", Encoder::seeded_weights("resnet18", 1)), "layer1.0.conv1.weight");
}

}  // namespace
}  // namespace milgrad
