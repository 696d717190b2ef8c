#include "milgrad/engine/ops.h"
#include "milgrad/tests/support/devices.h"

namespace milgrad {
namespace {

TEST(Gradcheck, EveryOpPasses) {
  for (const CaseSize size : {CaseSize::kOne, CaseSize::kSmall}) {
    for (const OpCase& op_case : op_cases(size)) {
      if (!op_case.differentiable) continue;
      EXPECT_THAT(gradcheck(op_case), Passes()) << op_case.name;
    }
  }
}

// x³ + x, with a backward pass that `spoil` may change.
GradcheckReport check_cubic(int64_t size,
                            const std::function<void(std::vector<double>&, const std::vector<double>&)>& spoil) {
  const Tensor x = random_tensor(Device::reference(), {size}, 1);
  const auto cubic = [&] {
    return record(pow(detach(x), 3) + detach(x), {x}, [&](const Tensor& gradient, const Tensor&) {
      std::vector<double> result = (gradient * (3 * x * x + 1)).values();
      spoil(result, gradient.values());
      add_grad(x, tensor_of(x.device(), x.shape(), result));
    });
  };
  return gradcheck(cubic, {{"x", x}});
}

TEST(Gradcheck, CatchesPlantedFaultsByEntryAndAlongDirections) {
  for (const int64_t size : {10, 5000}) {
    EXPECT_THAT(check_cubic(size, [](auto&, auto&) {}), Passes());
    for (const double factor : {-1.0, 1.001}) {
      EXPECT_FALSE(check_cubic(size, [&](auto& g, auto&) {
                     for (double& v : g) v *= factor;
                   }).passed());
    }
    EXPECT_FALSE(check_cubic(size, [](auto& g, auto& up) {
                   for (size_t i = 0; i < g.size(); ++i) g[i] -= up[i];
                 }).passed());
    EXPECT_FALSE(check_cubic(size, [](auto& g, auto&) { g[7] += 0.01; }).passed());
    EXPECT_FALSE(check_cubic(size, [](auto& g, auto&) { g[7] = NAN; }).passed());
  }
}

TEST(Gradcheck, NamesTheInputAndTheEntry) {
  const GradcheckReport report = check_cubic(10, [](auto& g, auto&) { g[7] = 42; });
  ASSERT_EQ(report.wrong.size(), 1);
  EXPECT_THAT(report.describe(), testing::HasSubstr("x[7]: backward gives 42, differences give"));
}

TEST(Gradcheck, TellsAKinkFromAWrongGradient) {
  const Tensor x = tensor_of(Device::reference(), {4}, {0, 3e-7, 1, -1});
  const GradcheckReport report = gradcheck([&] { return relu(x); }, {{"x", x}});
  EXPECT_THAT(report, Passes());
  EXPECT_EQ(report.kinks.size(), 2);
}

TEST(Gradcheck, TellsATieInTopKFromAWrongGradient) {
  const Tensor x = tensor_of(Device::reference(), {3, 2}, {1, 5, 1, 7, 0, 9});
  const GradcheckReport report = gradcheck([&] { return gather(x, top_k(x, 0, 1)); }, {{"x", x}});
  EXPECT_THAT(report, Passes());
  EXPECT_EQ(report.kinks.size(), 2);
}

TEST(Gradcheck, ComparesAFunctionInFloat32WithTheReference) {
  const std::vector inputs{CheckInput::random("x", {2, 3}), CheckInput::indices("labels", {2, 0})};
  const auto picked = [](const auto& x) { return exp(x[0]) * one_hot(x[1], 3); };
  EXPECT_THAT(gradcheck(picked, inputs), Passes());

  // Right in float64 alone.
  const auto square = [](const std::vector<Tensor>& x) {
    const double slope = x[0].type() == DType::kF64 ? 2 : 2.002;
    return record(detach(x[0] * x[0]), {x[0]},
                  [=](const Tensor& gradient, const Tensor&) { add_grad(x[0], gradient * x[0] * slope); });
  };
  const FunctionReport report = gradcheck(square, inputs);
  EXPECT_THAT(report.gradients, Passes());
  EXPECT_THAT(report, testing::Not(Passes()));
  EXPECT_THAT(report.describe(), testing::HasSubstr("the gradient of input 0 is off by 1.0e-03"));
}

TEST(OneHot, MarksEachLabel) {
  EXPECT_THAT(one_hot(indices_of(Device::cpu(), {2, 0}), 3).values(), testing::ElementsAre(0, 0, 1, 1, 0, 0));
}

}  // namespace
}  // namespace milgrad
