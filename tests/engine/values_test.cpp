// A formula that all back ends share could be wrong in all, so these values and compositions come from elsewhere.
#include <set>

#include "milgrad/engine/noise.h"
#include "milgrad/engine/optimizer.h"
#include "milgrad/engine/transformer_ops.h"
#include "milgrad/tests/support/devices.h"

namespace milgrad {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

auto Near(const std::vector<double>& expected, double tolerance = 1e-12) {
  return testing::Pointwise(DoubleNear(tolerance), expected);
}

class Values : public testing::Test {
 protected:
  Tensor of(const Shape& shape, const std::vector<double>& values) { return tensor_of(device, shape, values); }
  Tensor random(const Shape& shape) { return random_tensor(device, shape, ++seed).require_grad(); }

  // In the output, and in the gradient of each input.
  void expect_same(const std::vector<Tensor>& inputs, const Tensor& fused, const Tensor& composed) {
    EXPECT_LT(distance(fused, composed), 1e-12);
    const Tensor upstream = detach(random(fused.shape()));
    backward(fused, upstream);
    std::vector<Tensor> gradients;
    gradients.reserve(inputs.size());
    for (const Tensor& input : inputs) gradients.push_back(std::exchange(input.node().grad, {}));
    backward(composed, upstream.view(composed.shape()));
    for (size_t i = 0; i < inputs.size(); ++i)
      EXPECT_LT(distance(gradients[i], std::exchange(inputs[i].node().grad, {})), 1e-11);
  }

  Device device = Device::reference();
  uint64_t seed = 0;
};

TEST_F(Values, SmoothSvm) {
  for (const auto& [s0, s1, label, loss, slope] : {std::tuple(0.0, 0.0, 1, 1.313262, 0.731059),
                                                   {0.5, 2, 1, 0.474077, 0.377541},
                                                   {0.5, 2, 0, 2.578890, -0.924142}}) {
    const Tensor scores = of({1, 2}, {s0, s1}).require_grad();
    const Tensor result = smooth_svm(scores, indices_of(device, {label}));
    backward(result);
    EXPECT_NEAR(result.item(), loss, 1e-6);
    EXPECT_NEAR(scores.grad().values()[0], slope, 1e-6);
  }
}

TEST_F(Values, LossesStayFiniteForHugeScoresAndShowABadLabel) {
  device = Device::cpu();
  EXPECT_NEAR(smooth_svm(of({1, 2}, {-1e4, 1e4}), indices_of(device, {0})).item(), 20001, 1e-2);
  EXPECT_TRUE(std::isnan(cross_entropy(of({1, 2}, {0, 0}), indices_of(device, {2})).item()));
}

TEST_F(Values, NtXentInBothForms) {
  const Tensor tiles = of({4, 2}, {1, 0, 1, 1, 0, 1, -1, 1});
  const Tensor bags = attention_pool(of({4, 1}, {1, 3, 1, 1}), tiles, Pooling::kLinear, 2);
  EXPECT_THAT(bags.values(), ElementsAre(1, 0.75, -0.5, 1));
  EXPECT_NEAR(nt_xent_bags(tiles, bags, 0.5).item(), -1.652734, 1e-6);
  EXPECT_NEAR(nt_xent_pairs(tiles, gather(bags, indices_of(device, {0, 0, 1, 1})), 0.5).item(), 1.362394, 1e-6);
}

TEST_F(Values, PackedBagsDoNotMix) {
  const Segments segments(device, std::vector<int64_t>{2, 1, 3});
  const Tensor scores = log(of({6, 1}, {1, 3, 50, 1, 2, 5})), values = of({6, 1}, {4, 8, -1, 8, 16, 24});
  EXPECT_THAT(attention_pool(scores, values, segments).values(), Near({7, -1, 20}));
  EXPECT_THAT(mean_pool_bags(values, segments).values(), Near({6, -1, 16}));
  EXPECT_THAT(exp(log_softmax(scores, segments)).values(), Near({0.25, 0.75, 1, 0.125, 0.25, 0.625}));
}

TEST_F(Values, ConcatAndSliceKeepIndices) {
  const Tensor labels = concat({indices_of(device, {7, -1}), indices_of(device, {3})}, 0);
  EXPECT_EQ(labels.type(), DType::kI32);
  EXPECT_THAT(slice(labels, 0, 1, 2).values(), ElementsAre(-1, 3));
}

TEST_F(Values, LinearPoolingBoundsScoresThatCancel) {
  const Tensor scores = of({2, 1}, {1, -1.0001}), values = of({2, 1}, {3, 1});
  const auto pool = [&] { return attention_pool(scores, values, Pooling::kLinear); };
  EXPECT_NEAR(pool().item(), (3 - 1.0001) / -2.0001e-3, 1e-9);
  EXPECT_THAT(gradcheck(pool, {{"scores", scores}, {"values", values}}), Passes());
}

TEST_F(Values, FusedOpsEqualTheirComposedForms) {
  const math::Dropout drop{0.3, {5}};
  const Tensor x = random({9, 8}), w = random({3, 8}), b = random({3}), v = random({3, 4}), s = random({9, 2});
  expect_same({x, w, b}, linear(x, w, b, Activation::kRelu, drop),
              dropout(relu(matmul(x, w, Transpose::kSecond) + b), drop));
  const Tensor gated = dropout(tanh(slice(x, 1, 0, 4)) * (1 / (1 + exp(-slice(x, 1, 4, 4)))), drop);
  expect_same({x, v, b}, gated_attention(x, v, b, drop), matmul(gated, v, Transpose::kSecond) + b);
  expect_same({s, x}, attention_pool(s, x), matmul(exp(log_softmax(s, 0)), x, Transpose::kFirst));
  expect_same({s, x}, attention_pool(s, x, Pooling::kLinear), matmul(s / sum(s, 0), x, Transpose::kFirst));
  const Tensor u = random({3, 8});
  expect_same({u, w, b}, row_dots(u, w, b), reshape(sum(u * w, 1), {1, 3}) + b);
  expect_same({x}, unit_rows(x), x / sqrt(sum(x * x, 1)));

  const Tensor labels = indices_of(device, {2, 0, 1}), one_hot = of({3, 4}, {0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 0, 0});
  expect_same({v}, cross_entropy(v, labels), sum(log_softmax(v, 1) * one_hot) / -3);
  const Tensor margins = v + 2 * (1 - one_hot) - sum(v * one_hot, 1);
  expect_same({v}, smooth_svm(v, labels, 2, 0.5), mean(0.5 * log(sum(exp(margins / 0.5), 1))));

  const Tensor gain = random({8}), bias = random({8}), centred = x - mean(x, 0);
  const NormParameters norm{gain, bias, Tensor::full(device, {8}, 0), Tensor::full(device, {8}, 1)};
  expect_same({x, gain, bias}, batch_norm(x, norm), centred / sqrt(mean(centred * centred, 0) + 1e-5) * gain + bias);
}

TEST_F(Values, TransformerOpsEqualTheirComposedForms) {
  const GradMode off(false);
  const Tensor x = random({9, 12}), gain = random({12}), bias = random({12}), centred = x - mean(x, 1);
  EXPECT_LT(
      distance(layer_norm(x, {}, gain, bias, 0.1), centred / sqrt(mean(centred * centred, 1) + 0.1) * gain + bias),
      1e-12);
  EXPECT_LT(
      distance(activate(x, Nonlinearity::kSwiglu), slice(x, 1, 0, 6) * sigmoid(slice(x, 1, 0, 6)) * slice(x, 1, 6, 6)),
      1e-12);
  const Tensor weights =
      exp(log_softmax(matmul(slice(x, 1, 2, 2), slice(x, 1, 6, 2), Transpose::kSecond) / std::sqrt(2), 1));
  EXPECT_LT(distance(slice(self_attention(x, 1, 2), 1, 2, 2), matmul(weights, slice(x, 1, 10, 2))), 1e-12);
  EXPECT_THAT(activate(of({1, 2}, {1, -2}), Nonlinearity::kGelu).values(),
              ElementsAre(DoubleNear(0.8413447, 1e-7), DoubleNear(-0.0455003, 1e-7)));
}

TEST_F(Values, BatchNormStoresTheUnbiasedVariance) {
  const NormParameters norm{of({1}, {1}), of({1}, {0}), of({1}, {0}), of({1}, {1})};
  batch_norm(of({2, 1}, {1, 5}), norm);
  EXPECT_NEAR(norm.running_mean.item(), 0.3, 1e-12);
  EXPECT_NEAR(norm.running_variance.item(), 0.9 + 0.8, 1e-12);
}

TEST_F(Values, ConvolutionAndPooling) {
  const Tensor x = of({1, 3, 3, 1}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  const Tensor filter = of({1, 3, 3, 1}, {0, 0, 0, 0, 1, 10, 0, 100, 0});
  EXPECT_THAT(conv2d(x, filter, {2}).values(), ElementsAre(421, 603, 87, 9));
  EXPECT_THAT(max_pool(-x, 3, 2, 1).values(), ElementsAre(-1, -2, -4, -5));
  EXPECT_THAT(max_pool(3 - x, 3, 2, 1, Activation::kRelu).values(), ElementsAre(2, 1, 0, 0));
  EXPECT_THAT(mean_pool(x, 2).values(), ElementsAre(3, 4, 6, 7));
  EXPECT_THAT(mean_pool(of({1, 1, 2, 2}, {1, 2, 3, 4}), 2).values(), ElementsAre(1, 3, 1, 3, 2, 4, 2, 4));
}

TEST_F(Values, TopKBreaksTiesByIndexAndKeepsItsEndsApart) {
  EXPECT_THAT(top_k(of({5, 1}, {1, 3, 3, 0, 0}), 0, 2, 2).values(), ElementsAre(1, 2, 4, 3));
  EXPECT_THAT(top_k(Tensor::full(device, {4, 1}, 1), 0, 2, 2).values(), ElementsAre(0, 1, 3, 2));
}

TEST_F(Values, AdamAndSgd) {
  const auto two_steps = [&](const UpdateRule& rule) {
    Parameters parameters(device, 0);
    const Tensor w = parameters.add("w", {1}, Init::constant(1));
    const Optimizer optimizer(parameters, rule);
    for (int step = 0; step < 2; ++step) {
      backward(w * w);
      optimizer.step();
    }
    return w.item();
  };
  // Gradients with decay: 2.5, then 2.25. Moments: 0.45 / 0.19 and 0.01130625 / 0.001999.
  EXPECT_NEAR(two_steps(adam(0.1, 0.5)), 0.9 - 0.1 * (0.45 / 0.19) / std::sqrt(0.01130625 / 0.001999), 1e-8);
  EXPECT_NEAR(two_steps(sgd(0.1, 0.5, 0.9)), 0.75 - 0.1 * (0.9 * 2.5 + 1.875), 1e-12);
}

TEST_F(Values, DropoutKeepsItsShareIndependentlyAndChangesWithTheClock) {
  const Tensor ones = Tensor::full(device, {200, 512}, 0.75);
  const auto mask = [&](int32_t step) {
    Noise noise(1, indices_of(device, {step}));
    return dropout(ones, noise.dropout(0.25));
  };
  const Tensor first = mask(0);
  EXPECT_EQ(first.values(), mask(0).values());
  EXPECT_NEAR(mean(first).item(), 0.75, 0.005);
  EXPECT_NEAR(mean(first * mask(1)).item(), 0.5625, 0.006);
  EXPECT_NEAR(mean(slice(first, 0, 0, 199) * slice(first, 0, 1, 199)).item(), 0.5625, 0.006);
  EXPECT_NEAR(mean(slice(first, 1, 0, 511) * slice(first, 1, 1, 511)).item(), 0.5625, 0.006);
}

TEST_F(Values, SamplesAreDistinctAndUniform) {
  const Tensor items = indices_of(device, {0, 1, 2, 3, 4, 5, 6});
  std::vector<double> counts(7);
  for (uint64_t stream = 0; stream < 7000; ++stream) {
    const std::vector<double> drawn = sample({{items, 3, {stream}}}).values();
    ASSERT_EQ(std::set(drawn.begin(), drawn.end()).size(), 3);
    for (const double item : drawn) ++counts[item];
  }
  EXPECT_THAT(counts, testing::Each(DoubleNear(3000, 170)));
}

}  // namespace
}  // namespace milgrad
