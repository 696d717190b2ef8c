#include "emulated_backend.h"
#include "emulator.h"
#include "milgrad/bench/ladders/ladder.h"
#include "milgrad/engine/replay.h"
#include "milgrad/tests/support/cox_checks.h"
#include "milgrad/tests/support/gpu_checks.h"

namespace milgrad {
namespace {

// The order in which blocks and warps take their turns.
enum class Turns { kForward, kReversed };

Device emulated(Precision precision, Turns turns = Turns::kForward) {
  cuda::emulator::reversed = turns == Turns::kReversed;
  return Device(std::make_shared<cuda::EmulatedBackend>(precision), Pool::Policy::kExact);
}

TEST(Emulated, EveryOpMatchesTheReferenceInBothOrders) {
  expect_every_op_agrees(emulated(Precision::kFloat32, Turns::kForward));
  expect_every_op_agrees(emulated(Precision::kBfloat16, Turns::kReversed));
}

TEST(Emulated, Float16PassesTheCheckThatARealGpuMust) { check_device(emulated(Precision::kFloat16)); }

TEST(Emulated, EveryModelMatchesTheReference) { expect_every_model_agrees(emulated(Precision::kBfloat16)); }

TEST(Emulated, TopKTakesManyRowsAndTies) {
  for (const Turns turns : {Turns::kForward, Turns::kReversed})
    expect_top_k_agrees(emulated(Precision::kFloat32, turns), 2500);
}

TEST(Emulated, CoxLossIsRight) {
  for (const Turns turns : {Turns::kForward, Turns::kReversed})
    expect_cox_is_right(emulated(Precision::kFloat32, turns), 1500);
}

// The emulator refuses a download while it records.
TEST(Emulated, CoxLossCanBeReplayedAsTheEventsChange) {
  const Device device = emulated(Precision::kFloat32);
  const Tensor risks = Tensor::full(device, {2}, 0), times = Tensor::full(device, {2}, 0);
  const Tensor events = Tensor::full(device, {2}, 0), loss = Tensor::full(device, {1}, 0);
  Replayer replayer(device);
  for (const double event : {1, 0, 1, 0}) {
    events.fill(event);
    replayer.run(0, [&] { loss.copy_from(cox_loss(risks, times, events)); });
    EXPECT_NEAR(loss.item(), event * std::numbers::ln2 / 2, 1e-6);
  }
}

TEST(Emulated, ReplayedStepsEqualEagerOnes) {
  expect_replay_equals_eager(emulated(Precision::kBfloat16), "clam-mixed", 2);
  for (const char* target : {"value", "survival"})
    expect_replay_equals_eager(emulated(Precision::kBfloat16), "abmil", 2, target_named(target));
}

// The step is recorded at its second visit. The gradient's norm is 5, so clipping leaves 0.6 of a's 3.
TEST(Emulated, AReplayedStepFollowsTheScheduleAndClips) {
  const Device device = emulated(Precision::kFloat32);
  Parameters parameters(device, 0);
  const Tensor a = parameters.add("a", {1}, Init::constant(0)), b = parameters.add("b", {1}, Init::constant(0));
  UpdateRule rule = sgd(4);
  rule.warmup_steps = 2;
  rule.cosine_steps = 5;
  rule.clip_norm = 1;
  const Optimizer optimizer(parameters, rule);
  Replayer replayer(device);
  int calls = 0;
  for (const double rate : {2, 4, 4, 3, 1, 0}) {
    const double before = a.item();
    replayer.run(0, [&] {
      ++calls;
      backward(3 * a + 4 * b);
      optimizer.step();
    });
    EXPECT_NEAR(before - a.item(), 0.6 * rate, 1e-5);
  }
  EXPECT_EQ(calls, 2);
}

// The emulator refuses an upload while it records.
TEST(Emulated, SegmentsOfOneBagCanBeMadeInAReplayedStep) {
  const Device device = emulated(Precision::kFloat32);
  const Tensor values = Tensor::full(device, {3, 1}, 0), pooled = Tensor::full(device, {1, 1}, 0);
  Replayer replayer(device);
  for (const double value : {1, 2, 3}) {
    values.fill(value);
    replayer.run(0, [&] { pooled.copy_from(mean_pool_bags(values, Segments(device, std::vector<int64_t>{3}))); });
    EXPECT_EQ(pooled.item(), value);
  }
}

TEST(Emulated, EveryRungOfTheLaddersMatchesTheReference) {
  using namespace ladders;
  for (const Ladder& ladder :
       {gated_attention_ladder(19, 40), softmax_pool_ladder(300, 12), smooth_svm_ladder(300), nt_xent_ladder(38, 20)}) {
    for (const Turns turns : {Turns::kForward, Turns::kReversed})
      EXPECT_EQ(ladder.check(emulated(Precision::kFloat32, turns)).size(), 4);
  }
}

TEST(Emulated, AConvolutionThatOverflowsFloat16SetsItsFlag) {
  const Device device = emulated(Precision::kFloat16);
  for (const double value : {8000.0, 8200.0}) {
    const Tensor overflow_flag = Tensor::full(device, {1}, 0), images = Tensor::full(device, {1, 30, 30, 8}, 1);
    images.view(8, {8}).fill(value);
    conv2d(to_storage(images), Tensor::full(device, {8, 1, 1, 8}, 1),
           {.activation = Activation::kRelu, .overflow_flag = overflow_flag});
    EXPECT_EQ(std::isnan(overflow_flag.item()), 8 * value > 65504);
  }
}

// One channel of one layer overflows. Not every layer is watched, so each place must show in some other way.
TEST(Emulated, AnOverflowInAnyKindOfLayerReachesTheFeatures) {
  const Device device = emulated(Precision::kFloat16);
  const Tensor rgb = OpCase{.inputs = {{{1, 16, 16, 3}, CaseInput::kPixels}}}.make_inputs(device)[0];
  for (const char* network : {"resnet18", "resnet50"}) {
    const StateDict seeded = Encoder::seeded_weights(network, 1);
    const auto is_finite = [&](const std::string& layer, float weight) {
      StateDict weights = seeded;
      StoredTensor& filter = weights.tensors.at(layer + ".weight");
      std::vector<float> values = filter.floats();
      std::fill_n(values.begin(), filter.count() / filter.shape[0], weight);
      filter = StoredTensor::from_floats(filter.shape, values);
      return first_non_finite(Encoder(device, network, weights).forward(rgb).floats()) < 0;
    };
    const std::string last = network == std::string("resnet50") ? "conv3" : "conv2";
    EXPECT_TRUE(is_finite("conv1", 0.01F)) << network;
    for (const std::string& layer :
         std::vector<std::string>{"conv1", "layer1.0." + last, "layer2.0.downsample.0", "layer3.1." + last}) {
      EXPECT_FALSE(is_finite(layer, 6e4)) << network << " " << layer;
    }
    EXPECT_FALSE(is_finite("layer1.0." + last, -7e4)) << network << ": a weight that float16 can't hold";
  }
}

// The other tests have two multiprocessors, and so only a few partial sums to add up.
TEST(Emulated, ColumnSumsTakeHundredsOfRuns) {
  const auto backend = std::make_shared<cuda::EmulatedBackend>(Precision::kBfloat16);
  backend->context.processors = 160;
  const Device device(backend, Pool::Policy::kExact);
  using Inputs = const std::vector<Tensor>&;
  const CaseInput values{{5101, 33}, CaseInput::kStored};
  expect_agreement(
      {"pool", {{{5101, 3}, CaseInput::kReal, 8}, values}, [](Inputs x) { return attention_pool(x[0], x[1]); }},
      device);
  expect_agreement(
      {"linear", {values, {{33, 33}}, {{33}}}, [](Inputs x) { return linear(x[0], x[1], x[2], Activation::kRelu); }},
      device);
}

TEST(Emulated, PoolingLeavesOutRowsThatAreMaskedWithMinusInfinity) {
  const Device device = emulated(Precision::kFloat32);
  const Tensor scores = random_tensor(device, {64, 2}, 1), values = random_tensor(device, {64, 512}, 2);
  scores.view(60, {68}).fill(-INFINITY);
  EXPECT_LT(distance(attention_pool(scores, values), attention_pool(scores.view({30, 2}), values.view({30, 512}))),
            1e-6);
}

TEST(Emulator, ShowsAMissingBarrierInOneOrder) {
  float seen = 0;
  const auto racy = [&] {
    if (cuda::threadIdx.x == 0) *cuda::shared_memory<float>() = 1;
    if (cuda::threadIdx.x == 32) seen = *cuda::shared_memory<float>();
  };
  for (const bool reversed : {false, true}) {
    cuda::emulator::reversed = reversed;
    cuda::emulator::run(1, 64, sizeof(float), racy);
    EXPECT_EQ(std::isnan(seen), reversed);
  }
}

TEST(Emulated, EveryWriteToAParameterReachesItsSixteenBitCopy) {
  Parameters parameters(emulated(Precision::kBfloat16), 1);
  const Tensor weight = Linear::xavier(parameters, "layer", 2, 2).weight;
  const Optimizer optimizer(parameters, {});
  const auto in_products = [&] { return weight.as(DType::kBf16).floats(); };
  weight.fill(3);
  EXPECT_THAT(in_products(), testing::ElementsAre(3, 3, 3, 3));
  weight.view(1, {2}).fill(5);
  EXPECT_THAT(in_products(), testing::ElementsAre(3, 5, 5, 3));
  weight.view(3, {1}).assign(std::vector{7.0F});
  EXPECT_THAT(in_products(), testing::ElementsAre(3, 5, 5, 7));
}

}  // namespace
}  // namespace milgrad
