// These need a GPU, and are skipped without one unless MILGRAD_REQUIRE_GPU is set, as it is in the kit.
#include <cstdlib>

#include "milgrad/kernels/error.h"
#include "milgrad/models/end_to_end/tile_net.h"
#include "milgrad/tests/support/cox_checks.h"
#include "milgrad/tests/support/gpu_checks.h"

namespace milgrad {
namespace {

using enum Precision;

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    try {
      gpu(kFloat32);
    } catch (const Error& error) {
      if (std::getenv("MILGRAD_REQUIRE_GPU") != nullptr) throw;
      GTEST_SKIP() << error.what();
    }
  }

  static Device gpu(Precision precision, Pool::Policy policy = Pool::Policy::kShrink) {
    return Device(make_cuda_backend(0, precision), policy);
  }
};

TEST_F(Gpu, EveryOpMatchesTheReference) {
  for (const Precision precision : {kFloat32, kFloat16, kBfloat16}) expect_every_op_agrees(gpu(precision));
}

// Short, and with an allocation a tensor, for compute-sanitizer.
void expect_agreement_without(const std::vector<std::string>& left_out) {
  const Device device(make_cuda_backend(0, kBfloat16), Pool::Policy::kExact);
  for (const CaseSize size : {CaseSize::kOdd, CaseSize::kAligned}) {
    for (const OpCase& op_case : op_cases(size)) {
      const auto names_it = [&](const std::string& start) { return op_case.name.starts_with(start); };
      if (std::ranges::none_of(left_out, names_it)) expect_agreement(op_case, device);
    }
  }
}

TEST_F(Gpu, OurKernelsStayInBounds) { expect_agreement_without({"conv"}); }

// The race checker itself crashes once cuBLASLt runs a 16-bit product.
TEST_F(Gpu, OurKernelsHaveNoRaces) { expect_agreement_without({"conv", "linear"}); }

TEST_F(Gpu, EveryOpMatchesTheCpuAtFullSize) {
  const Device device = gpu(kBfloat16);
  for (const OpCase& op_case : op_cases(CaseSize::kFull)) expect_agreement(op_case, device, Device::cpu());
  EXPECT_THAT(device.backend().tuning(), testing::HasSubstr("attention")) << "cuDNN did not take self-attention";
}

TEST_F(Gpu, EveryModelMatchesTheReference) {
  for (const Precision precision : {kFloat32, kBfloat16}) expect_every_model_agrees(gpu(precision));
}

TEST_F(Gpu, TopKTakesManyRowsAndTies) { expect_top_k_agrees(gpu(kFloat32), 200'000); }

TEST_F(Gpu, CoxLossIsRight) { expect_cox_is_right(gpu(kFloat32), 10'000); }

TEST_F(Gpu, ReplayedStepsEqualEagerOnes) {
  for (const char* recipe : {"clam-sb", "clam-mb", "clam-mixed", "ms-clam"}) {
    expect_replay_equals_eager(gpu(kBfloat16), recipe, 10);
  }
  for (const char* target : {"value", "survival"})
    expect_replay_equals_eager(gpu(kBfloat16), "clam-mb", 10, target_named(target));
}

TEST_F(Gpu, FeaturesMatchTheCpus) {
  for (const char* name : {"resnet50", "vit-base"}) {
    const StateDict weights = Encoder::seeded_weights(name, 1);
    const auto features = [&](const Device& device) {
      const Tensor rgb = OpCase{.inputs = {{{32, 224, 224, 3}, CaseInput::kPixels}}}.make_inputs(device)[0];
      return Encoder(device, name, weights).forward(rgb);
    };
    const Tensor truth = features(Device::cpu());
    EXPECT_LT(distance(features(gpu(kFloat32)), truth), 1e-5) << name;
    EXPECT_LT(distance(features(gpu(kFloat16)), truth), 3e-3) << name;
  }
}

TEST_F(Gpu, ABatchThatOverflowsFloat16IsRedone) {
  expect_overflow_is_redone(gpu(kFloat16), gpu(kFloat32), "resnet50", 256, 64);
}

TEST_F(Gpu, AdoptedTuningRepeatsATrainingStepBitForBit) {
  std::string tuning;
  const auto gradient = [&](const Device& device) {
    device.backend().adopt_tuning(tuning);
    const TileNet model(device, {.cells = 2}, 1);
    const Tensor rgb = OpCase{.inputs = {{{16, 96, 96, 3}, CaseInput::kPixels}}}.make_inputs(device)[0];
    Noise noise(1);
    backward(TileNetLoss()(model.forward(rgb, 2, noise), indices_of(device, {0, 1})));
    tuning = device.backend().tuning();
    return whole_gradient(model.parameters().trained());
  };
  const std::vector<double> first = gradient(gpu(kBfloat16));
  EXPECT_THAT(tuning, testing::HasSubstr("pass2"));
  EXPECT_TRUE(gradient(gpu(kBfloat16)) == first);
  EXPECT_LT(relative_distance(first, gradient(Device::cpu())), 3 * std::sqrt(op_tolerance(kBfloat16)));
}

}  // namespace
}  // namespace milgrad
