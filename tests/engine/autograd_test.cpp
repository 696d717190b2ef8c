#include <rapidcheck.h>

#include "milgrad/engine/optimizer.h"
#include "milgrad/engine/profiler.h"
#include "milgrad/engine/transformer_ops.h"
#include "milgrad/tests/support/devices.h"
#include "milgrad/tests/support/files.h"

namespace milgrad {
namespace {

TEST(Autograd, AGradientSharedByTwoInputsIsNotChangedInPlace) {
  const Device device = Device::reference();
  const Tensor x = random_tensor(device, {4, 3}, 1), w = random_tensor(device, {3, 3}, 2);
  const auto branches = [&] {
    const Tensor a = linear(x, w, {}, Activation::kRelu), b = linear(a, w, {}, Activation::kRelu);
    return a + b + reshape(b, {4, 3}) + gather(gather(a, indices_of(device, {3, 3, 0})), indices_of(device, {1}));
  };
  EXPECT_THAT(gradcheck(branches, {{"x", x}, {"w", w}}), Passes());
}

TEST(Autograd, RecomputingInChunksGivesTheSameGradient) {
  const Device device = Device::reference();
  const Tensor x = random_tensor(device, {7, 3}, 1);
  const auto gradient = [&](int64_t chunk) {
    const Tensor w = random_tensor(device, {2, 3}, 2).require_grad();
    backward(sum(exp(sum(recompute([&](const Tensor& rows) { return tanh(linear(rows, w, {})); }, x, chunk), 0))));
    return w.grad();
  };
  EXPECT_LT(distance(gradient(3), gradient(7)), 1e-14);
}

// A loss skips its multiplication by the default seed, which must not be mistaken for any other gradient.
TEST(Autograd, LossesAreWeightedHoweverTheSeedReachesThem) {
  const Device device = Device::reference();
  const Tensor labels = indices_of(device, {0, 1});
  const auto gradient = [&](const std::function<Tensor(const std::function<Tensor()>&)>& total) {
    const Tensor scores = random_tensor(device, {2, 2}, 1).require_grad();
    backward(total([&] { return cross_entropy(scores, labels); }));
    return scores.grad();
  };
  const Tensor once = gradient([](const auto& loss) { return loss(); });
  EXPECT_LT(distance(gradient([](const auto& loss) { return loss() + 3 * loss() + loss(); }), 5 * once), 1e-14);
  const auto twice = [](const auto& loss) {
    const Tensor shared = loss();
    return shared + shared + loss();
  };
  EXPECT_LT(distance(gradient(twice), 3 * once), 1e-14);
}

TEST(Autograd, SlicesOfAParameterGiveTheSameGradientUnderAnOptimiser) {
  const auto gradient = [](bool optimised) {
    Parameters parameters(Device::reference(), 1);
    const Tensor w = parameters.add("w", {5, 3}, Init::gaussian(1));
    const std::optional<Optimizer> optimizer =
        optimised ? std::optional(Optimizer(parameters, sgd(1, 0))) : std::nullopt;
    const Tensor upper = slice(w, 0, 1, 3), lower = slice(w, 0, 2, 3);
    const Tensor reversed = record(slice(w, 0, 0, 5), {w}, [=](const Tensor& g, const Tensor&) { add_grad(w, -g); });
    backward(sum(exp(reversed)) + sum(tanh(linear(upper, lower, {}))) + sum(exp(slice(upper, 0, 1, 1))) +
             sum(slice(w, 1, 1, 2)));
    return w.grad().values();
  };
  EXPECT_LT(relative_distance(gradient(true), gradient(false)), 1e-14);
}

TEST(Autograd, MisuseIsNamed) {
  const Device device = Device::reference();
  const Tensor x = random_tensor(device, {4, 3}, 1).require_grad(), y = exp(x);
  backward(y);
  EXPECT_FAILS(backward(y), "freed");
  EXPECT_FAILS(backward(detach(x)), "no parameter");
  EXPECT_FAILS(matmul(x, x), "[4, 3]");
  EXPECT_FAILS(x + random_tensor(device, {4}, 1), "don't broadcast");
  EXPECT_FAILS(x + random_tensor(Device::cpu(), {3}, 1), "different devices");
  EXPECT_FAILS(cross_entropy(x, random_tensor(device, {4}, 1)), "int32");
  EXPECT_FAILS(Tensor::empty(device, {0, 3}, DType::kF64), "shape");
}

TEST(Autograd, ViewsAndClonesPassGradientsOn) {
  Parameters parameters(Device::reference(), 1);
  const Tensor w = parameters.add("w", {2, 2}, Init::constant(1));
  const auto gradient = [&] {
    backward(sum(w.view(1, {2})) + 10 * sum(w.clone()) + 100 * sum(w.view({4})) + sum(detach(w)));
    return w.grad().values();
  };
  EXPECT_THAT(gradient(), testing::ElementsAre(110, 111, 111, 110));
  const Optimizer optimizer(parameters, sgd(1));
  EXPECT_THAT(gradient(), testing::ElementsAre(110, 111, 111, 110));
}

TEST(Autograd, AnErrorNamesTheOpAndTheArgument) {
  const Device device = Device::reference();
  const Tensor x = random_tensor(device, {4, 3}, 1), row = random_tensor(device, {5}, 1);
  const Tensor labels = indices_of(device, {0, 1, 2});
  EXPECT_FAILS(exp(labels), "exp: x must be floating-point");
  EXPECT_FAILS(x * labels, "operator*: b must be floating-point");
  EXPECT_FAILS(minimum(x, Tensor()), "minimum: b is an empty tensor");
  EXPECT_FAILS(less(x, row), "less: a of [4, 3] and b of [5] don't broadcast");
  EXPECT_FAILS(where(x, x, row), "where: mask of [4, 3] and b of [5]");
  EXPECT_FAILS(clamp(x, 1, 0), "clamp: low");
  EXPECT_FAILS(softmax(x, 2), "softmax: x has the shape [4, 3], and no axis 2");
  EXPECT_FAILS(expand(x, {4, 1}), "expand: x of [4, 3]");
  EXPECT_FAILS(permute(x, {1, -1}), "permute: axes names axis 1 twice");
  EXPECT_FAILS(argsort(x), "argsort: x has the shape [4, 3]");
  EXPECT_FAILS(matmul(reshape(x, {2, 2, 3}), reshape(x, {1, 3, 4})), "matmul: b has the shape [1, 3, 4]");
  EXPECT_FAILS(concat({labels, row}, 0), "concat: a part must be int32");
  EXPECT_FAILS(cross_entropy(x, labels), "cross_entropy: labels has the shape [3], not [4]");
  EXPECT_FAILS(cox_loss(x, row, row), "cox_loss: risks has the shape [4, 3], not [-1, 1]");
  EXPECT_FAILS(cox_loss(row, row.view({4}), row), "cox_loss: times has the shape [4], not [5]");
  EXPECT_FAILS(cox_loss(row.view({3}), row.view({3}), labels), "cox_loss: events must be floating-point");
  EXPECT_FAILS(layer_norm(x, row, row, 0), "layer_norm: gain has the shape [5], not [3]");
  EXPECT_FAILS(mean_pool_bags(x, Segments(device, std::vector<int64_t>{1, 2})), "mean_pool_bags: segments has 3 rows");
  EXPECT_FAILS(Segments(device, std::vector<int64_t>{1, 0}), "Segments: sizes has a bag of 0 rows");
  EXPECT_FAILS(Optimizer(Parameters(device, 0), {.warmup_steps = 5, .cosine_steps = 3}), "Optimizer: cosine_steps");
}

TEST(Pool, LiveBlocksNeverOverlap) {
  EXPECT_TRUE(rc::check([] {
    const Device device = Device::cpu();
    std::map<char*, std::pair<size_t, std::shared_ptr<void>>> live;
    for (const int request : *rc::gen::container<std::vector<int>>(rc::gen::inRange(-2'000'000, 3'000'000))) {
      if (request <= 0 && !live.empty()) live.erase(std::next(live.begin(), -request % live.size()));
      if (request <= 0) continue;
      const std::shared_ptr<void> block = device.pool().take(request);
      RC_ASSERT(live.try_emplace(static_cast<char*>(block.get()), request, block).second);
      for (char* end = nullptr; const auto& [start, entry] : live) {
        RC_ASSERT(end <= start);
        end = start + entry.first;
        end[-1] = *start = 1;
      }
    }
  }));
}

TEST(Profiler, CountsCallsAndArithmetic) {
  const Tensor x = Tensor::full(Device::cpu(), {10, 20}, 1);
  profiler::start();
  {
    const profiler::Span stage("work");
    for (int i = 0; i < 3; ++i) matmul(x, x, Transpose::kSecond);
  }
  const profiler::Profile profile = profiler::stop();
  EXPECT_EQ(profile.ops.at("matmul").calls, 3);
  EXPECT_EQ(profile.ops.at("matmul").flops, 3 * 2 * 10 * 10 * 20);
  EXPECT_EQ(profile.stages.at("work").calls, 1);
  EXPECT_EQ(profile.timeline.size(), 4);
}

TEST(Tensors, AMissingAxisIsAnErrorThatNamesIt) {
  const Tensor matrix = Tensor::full(Device::reference(), {2, 3}, 0);
  EXPECT_EQ(matrix.dim(-2), 2);
  EXPECT_FAILS(matrix.dim(2), "a tensor of [2, 3] has no axis 2");
  EXPECT_FAILS(matrix.dim(-3), "has no axis -3");
}

}  // namespace
}  // namespace milgrad
