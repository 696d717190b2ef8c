#include <rapidcheck.h>

#include "milgrad/engine/transformer_ops.h"
#include "milgrad/tests/support/cox_checks.h"
#include "milgrad/tests/support/devices.h"

namespace milgrad {
namespace {

using Inputs = const std::vector<Tensor>&;

std::vector<Device> cpu_devices() {
  std::vector<Device> devices;
  for (const std::string& instruction_set : cpu_instruction_sets()) {
    for (const Precision precision : {Precision::kFloat32, Precision::kInt16}) {
      devices.emplace_back(make_cpu_backend(precision, instruction_set), Pool::Policy::kExact);
    }
  }
  return devices;
}

OpCase linear_case(int64_t rows, int64_t inputs, int64_t outputs) {
  return {"linear", {{{rows, inputs}}, {{outputs, inputs}}, {{outputs}}}, [](Inputs x) {
            return linear(x[0], x[1], x[2], Activation::kRelu, {0.25, {3}});
          }};
}

OpCase conv_case(const Shape& images, int64_t outputs, int64_t size, int64_t stride) {
  return {"conv", {{images}, {{outputs, size, size, images[3]}}, {{outputs}}}, [=](Inputs x) {
            return conv2d(x[0], x[1], {stride, x[2], {}, Activation::kRelu});
          }};
}

TEST(Cpu, EveryOpMatchesTheReferenceOnEveryInstructionSet) {
  for (const Device& device : cpu_devices()) expect_every_op_agrees(device);
}

TEST(Cpu, ProductsOfAnyShapeMatchTheReference) {
  const std::vector<Device> devices = cpu_devices();
  EXPECT_TRUE(rc::check([&] {
    const auto size = rc::gen::inRange<int64_t>(4, 150);
    const OpCase op_case = linear_case(*size, *size, *size);
    RC_ASSERT(compare(op_case, *rc::gen::elementOf(devices)).passed());
  }));
}

TEST(Cpu, ConvolutionsOfAnyShapeMatchTheReference) {
  const std::vector<Device> devices = cpu_devices();
  EXPECT_TRUE(rc::check([&] {
    const auto side = rc::gen::inRange<int64_t>(1, 12);
    const auto channels = rc::gen::element<int64_t>(5, 16, 48);
    const OpCase op_case =
        conv_case({2, *side, *side, *channels}, *channels, *rc::gen::element(1, 3, 3, 5), *rc::gen::element(1, 1, 2));
    RC_ASSERT(compare(op_case, *rc::gen::elementOf(devices)).passed());
  }));
}

TEST(Cpu, ProductsDeeperThanOneBlockMatchTheReference) {
  for (const Device& device : cpu_devices()) {
    expect_agreement(linear_case(33, 2500, 40), device);
    expect_agreement(linear_case(33, 1100, 530), device);
    expect_agreement(linear_case(101, 601, 777), device);
    expect_agreement(linear_case(17000, 32, 33), device);
    expect_agreement(conv_case({1, 5, 5, 160}, 32, 3, 2), device);
    expect_agreement(conv_case({3, 38, 37, 16}, 16, 3, 1), device);
  }
}

TEST(Cpu, AttentionOverSeveralBlocksOfQueriesMatchesTheReference) {
  const OpCase attention{"self_attention", {{{203, 3 * 2 * 40}}}, [](Inputs x) { return self_attention(x[0], 1, 2); }};
  for (const Device& device : cpu_devices()) expect_agreement(attention, device);
}

// Float32 leaves out the columns that are zero in a whole tile of rows. Here that is from none of them to all.
TEST(Cpu, ProductsWithManyZerosMatchTheReference) {
  const std::vector<Device> devices = cpu_devices();
  EXPECT_TRUE(rc::check([&] {
    const auto size = rc::gen::inRange<int64_t>(9, 300);
    const int64_t rows = *size, inputs = *size, outputs = *size;
    const int one_in = *rc::gen::element(2, 10, 2000);
    Random random(rows);
    std::vector<double> sparse(rows * inputs);
    for (double& value : sparse) value = random.below(one_in) == 0 ? random.uniform(-1, 1) : 0;
    const auto product = [&](const Device& device) {
      return linear(tensor_of(device, {rows, inputs}, sparse), random_tensor(device, {outputs, inputs}, 1),
                    random_tensor(device, {outputs}, 2));
    };
    const Device device = *rc::gen::elementOf(devices);
    const double limit = device.info().precision == Precision::kInt16 ? 1e-3 : 1e-6;
    RC_ASSERT(distance(product(device), product(Device::reference())) < limit);
  }));
}

TEST(Cpu, AResidualIsWrittenOverOnlyIfNothingElseHoldsIt) {
  const GradMode off(false);
  for (const Device& device : cpu_devices()) {
    for (const int64_t size : {1, 3}) {
      const Tensor x = random_tensor(device, {1, 6, 6, 32}, 1), filter = random_tensor(device, {32, size, size, 32}, 2);
      const ConvOptions held{.residual = x.clone()};
      const Tensor apart = conv2d(x, filter, held);
      EXPECT_EQ(held.residual.values(), x.values());
      Tensor given = x.clone();
      const void* place = given.buffer().data;
      const Tensor over = conv2d(x, filter, {.residual = std::move(given)});
      EXPECT_EQ(over.buffer().data, place);
      EXPECT_EQ(over.values(), apart.values());
    }
  }
}

TEST(Cpu, ResultsDoNotDependOnTheThreadCount) {
  const int threads = cpu_threads();
  for (const Precision precision : {Precision::kFloat32, Precision::kInt16}) {
    for (const OpCase& op_case : op_cases(CaseSize::kAligned)) {
      const auto results = [&](int count) {
        set_cpu_threads(count);
        const std::vector<Tensor> inputs = op_case.make_inputs(Device::cpu(precision));
        const Tensor output = op_case.function(inputs);
        std::vector<std::vector<double>> all{output.values()};
        if (op_case.differentiable) backward(output, random_tensor(output.device(), output.shape(), 1));
        for (const Tensor& input : inputs) {
          if (input.requires_grad()) all.push_back(input.grad().values());
        }
        return all;
      };
      EXPECT_TRUE(results(1) == results(3)) << op_case.name;
    }
  }
  set_cpu_threads(threads);
}

// Equal entries give the largest sum that two lines of a given length can have.
TEST(Cpu, Int16ProductsNeitherOverflowNorUnderflowAtAnyScale) {
  for (const double scale : {1e-15, 1.0, 1e15}) {
    const Device device = Device::cpu(Precision::kInt16);
    const Tensor product = matmul(Tensor::full(device, {32, 1024}, scale), Tensor::full(device, {1024, 32}, -1));
    EXPECT_THAT(product.values(), testing::Each(testing::DoubleNear(-1024 * scale, 2 * scale)));
  }
}

TEST(Cpu, Int16ProductsHoldALineWithOneLargeValue) {
  for (const Device& device : cpu_devices()) {
    std::vector<double> identity(64 * 64);
    for (int i = 0; i < 64; ++i) identity[i * 65] = 1;
    const Tensor x = tensor_of(device, {64, 64}, identity);
    for (const Transpose transpose : {Transpose::kFirst, Transpose::kSecond})
      EXPECT_LT(distance(matmul(x, x, transpose), x), 1e-4);
  }
}

TEST(Cpu, NanReachesTheOutput) {
  for (const Device& device : cpu_devices()) {
    const Tensor x = Tensor::full(device, {40, 64}, 1), images = x.view({1, 8, 10, 32});
    x.view(0, {1}).fill(NAN);
    EXPECT_TRUE(std::isnan(linear(x, x.view(64, {32, 64}), {}, Activation::kRelu).values()[0]));
    EXPECT_TRUE(std::isnan(
        conv2d(images, Tensor::full(device, {16, 3, 3, 32}, 1), {1, {}, {}, Activation::kRelu}).values()[0]));
    EXPECT_TRUE(std::isnan(max_pool(images, 2, 2, 0).values()[0]));
  }
}

TEST(Formulas, FastExpIsGoodToAFewUnitsInTheLastPlace) {
  for (int i = -8600; i < 8600; ++i) {
    const float x = static_cast<float>(i) * 0.01F;
    ASSERT_NEAR(math::exp(x) / std::exp(double{x}), 1, 2.4e-7) << x;
  }
  EXPECT_TRUE(std::isnan(math::exp(NAN)));
}

TEST(Cpu, CoxLossIsRight) {
  for (const Device& device : cpu_devices()) expect_cox_is_right(device, 1500);
}

}  // namespace
}  // namespace milgrad
