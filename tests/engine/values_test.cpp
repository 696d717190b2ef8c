// A formula that all back ends share could be wrong in all, so these values and compositions come from elsewhere.
#include <set>

#include "milgrad/engine/noise.h"
#include "milgrad/engine/optimizer.h"
#include "milgrad/engine/transformer_ops.h"
#include "milgrad/tests/support/cox_checks.h"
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
  const Tensor x = random({8, 12}), addend = random({8, 12}), gain = random({12}), bias = random({12});
  const auto normalised = [&](const Tensor& rows) {
    const Tensor centred = rows - mean(rows, 1);
    return centred / sqrt(mean(centred * centred, 1) + 0.1) * gain + bias;
  };
  expect_same({x, gain, bias}, layer_norm(x, gain, bias, 0.1), normalised(x));
  const NormalisedSum both = add_and_layer_norm(x, addend, gain, bias, 0.1);
  expect_same({x, addend, gain, bias}, both.sum * both.normalised, (x + addend) * normalised(x + addend));
  expect_same({x}, activate(x, Nonlinearity::kSwiglu),
              slice(x, 1, 0, 6) * sigmoid(slice(x, 1, 0, 6)) * slice(x, 1, 6, 6));

  // Two images of four tokens, with two heads of two values.
  const auto heads = [&](int part) { return permute(reshape(slice(x, 1, 4 * part, 4), {2, 4, 2, 2}), {0, 2, 1, 3}); };
  const Tensor weights = softmax(matmul(heads(0), heads(1), Transpose::kSecond) / std::sqrt(2), -1);
  expect_same({x}, self_attention(x, 2, 2), permute(matmul(weights, heads(2)), {0, 2, 1, 3}));
}

// From tables of the normal distribution: Φ(1) = 0.8413447, φ(1) = 0.2419707, Φ(−2) = 0.0227501, φ(2) = 0.0539910.
TEST_F(Values, Gelu) {
  const Tensor x = of({1, 2}, {1, -2}).require_grad(), y = activate(x, Nonlinearity::kGelu);
  backward(y);
  EXPECT_THAT(y.values(), Near({0.8413447, -0.0455003}, 1e-7));
  EXPECT_THAT(x.grad().values(), Near({1.0833155, -0.0852318}, 1e-7));
}

TEST_F(Values, AStreamIsWrittenOverOnlyIfNothingElseHoldsIt) {
  const Tensor held = of({1, 2}, {1, 2}), addend = of({1, 2}, {10, 20}), ones = of({2}, {1, 1});
  EXPECT_THAT(add_and_layer_norm(held, addend, ones, ones, 0).sum.values(), ElementsAre(11, 22));
  EXPECT_THAT(add_and_layer_norm(detach(held), addend, ones, ones, 0).sum.values(), ElementsAre(11, 22));
  EXPECT_THAT(held.values(), ElementsAre(1, 2));
  Tensor given = held.clone();
  const void* place = given.buffer().data;
  EXPECT_EQ(add_and_layer_norm(std::move(given), addend, ones, ones, 0).sum.buffer().data, place);
}

TEST_F(Values, SoftmaxAndItsRelativesTakeExtremeInputs) {
  const Tensor x = of({2, 2}, {1000, 1000 + std::log(3), -INFINITY, -1000});
  EXPECT_THAT(softmax(x, 1).values(), Near({0.25, 0.75, 0, 1}));
  EXPECT_THAT(logsumexp(x, 1).values(), Near({1000 + std::log(4), -1000}));
  EXPECT_EQ(logsumexp(of({2}, {-INFINITY, -INFINITY}), 0).item(), -INFINITY);
  EXPECT_THAT(softplus(of({4}, {0, std::log(3), 1000, -1000})).values(), Near({std::log(2), std::log(4), 1000, 0}));
  EXPECT_DOUBLE_EQ(softplus(of({1}, {-50})).item(), std::exp(-50));
  EXPECT_DOUBLE_EQ(log1p(of({1}, {1e-20})).item(), 1e-20);
  EXPECT_NEAR(log1p(of({1}, {1})).item(), 0.693147, 1e-6);
}

TEST_F(Values, MinimumAndClampKeepNan) {
  const auto nan = testing::IsNan();
  const Tensor x = of({4}, {-5, 1, 5, NAN});
  EXPECT_THAT(minimum(x, of({4}, {NAN, 2, 3, 0})).values(), ElementsAre(nan, 1, 3, nan));
  EXPECT_THAT(clamp(x, -1, 2).values(), ElementsAre(-1, 1, 2, nan));
}

TEST_F(Values, Comparisons) {
  const Tensor x = of({4}, {1, 2, 3, NAN}).require_grad();
  const auto check = [&](const auto& two) {
    EXPECT_THAT(equal(x, two).values(), ElementsAre(0, 1, 0, 0));
    EXPECT_THAT(not_equal(x, two).values(), ElementsAre(1, 0, 1, 1));
    EXPECT_THAT(less(x, two).values(), ElementsAre(1, 0, 0, 0));
    EXPECT_THAT(less_equal(x, two).values(), ElementsAre(1, 1, 0, 0));
    EXPECT_THAT(greater(x, two).values(), ElementsAre(0, 0, 1, 0));
    EXPECT_THAT(greater_equal(x, two).values(), ElementsAre(0, 1, 1, 0));
  };
  check(2.0);
  check(of({1}, {2}));
  EXPECT_FALSE(less(x, x).requires_grad());
  const Tensor labels = indices_of(device, {4, 7, 4});
  EXPECT_THAT(equal(reshape(labels, {3, 1}), labels).values(), ElementsAre(1, 0, 1, 0, 1, 0, 1, 0, 1));
}

TEST_F(Values, WhereKeepsTheOtherSideOutOfValuesAndGradients) {
  for (const Device& each : {Device::reference(), Device::cpu()}) {
    device = each;
    const Tensor x = of({3}, {4, 0, -1}).require_grad(), y = where(greater(x, 0), sqrt(x), 3 * x);
    backward(y);
    EXPECT_THAT(y.values(), ElementsAre(2, 0, -3));
    EXPECT_THAT(x.grad().values(), ElementsAre(0.25, 3, 3));
    EXPECT_THAT(where(less(x, 0), x, -INFINITY).values(), ElementsAre(-INFINITY, -INFINITY, -1));
    EXPECT_THAT(where(less(x, 0), 9, x).values(), ElementsAre(4, 0, 9));
  }
}

TEST_F(Values, CumsumExpandAndPermute) {
  const Tensor x = of({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(cumsum(x, 0).values(), ElementsAre(1, 2, 3, 5, 7, 9));
  EXPECT_THAT(cumsum(x, -1, Direction::kReverse).values(), ElementsAre(6, 5, 3, 15, 11, 6));
  EXPECT_THAT(expand(of({2, 1}, {1, 2}), {2, 2, 2}).values(), ElementsAre(1, 1, 2, 2, 1, 1, 2, 2));
  const Tensor turned = permute(reshape(x, {1, 2, 3}), {2, 0, 1});
  EXPECT_THAT(turned.shape(), ElementsAre(3, 1, 2));
  EXPECT_THAT(turned.values(), ElementsAre(1, 4, 2, 5, 3, 6));
}

// The example of docs/ops.md. By time, the hazards are 2, 3 and 1, and the second is censored.
TEST_F(Values, CoxsLikelihoodCanBeComposed) {
  const Tensor risks = log(of({3}, {1, 2, 3})), times = of({3}, {9, 4, 5}), events = of({3}, {1, 1, 0});
  const Tensor latest_first = argsort(times, Order::kDescending);
  const Tensor sorted = gather(risks - max(detach(risks), 0), latest_first);
  const Tensor loss = -mean((sorted - log(cumsum(exp(sorted), 0))) * gather(events, latest_first));
  EXPECT_NEAR(loss.item(), -std::log(2.0 / 6) / 3, 1e-12);
}

TEST_F(Values, CoxLoss) {
  expect_worked_cox_values(device);
  expect_cox_takes_far_risks(device);
  expect_cox_shows_bad_inputs(device);
}

// Row i of each mask picks out the patients who count for patient i.
TEST_F(Values, CoxLossEqualsItsComposedForm) {
  constexpr int64_t kPatients = 9;
  const Shape column{kPatients, 1}, row{1, kPatients};
  const Tensor risks = random(column);
  const Tensor times = of(column, {3, 0, 3, 7, 0, 3, 1, 3, 7});
  const Tensor events = of(column, {1, 1, 0, 1, 1, 1, 0, 1, 0});
  const Tensor places = cumsum(Tensor::full(device, column, 1), 0);
  const Tensor at_risk = less_equal(times, reshape(times, row));
  const Tensor tied = equal(times, reshape(times, row)) * reshape(events, row);
  const Tensor turns = sum(tied * greater(places, reshape(places, row)), 1);
  const Tensor gone = events * turns / maximum(sum(tied, 1), 1);
  const Tensor totals = matmul(at_risk, exp(risks)) - gone * matmul(tied, exp(risks));
  expect_same({risks}, cox_loss(risks, times, events), sum(events * (log(totals) - risks)) / sum(events));
}

TEST_F(Values, CoxLossGivesOnlyTheRisksAGradient) {
  const Tensor risks = random({2, 1});
  const Tensor times = of({2}, {1, 2}).require_grad();
  const Tensor events = of({2}, {1, 0}).require_grad();
  backward(cox_loss(risks, times, events));
  EXPECT_THAT(risks.grad().shape(), ElementsAre(2, 1));
  EXPECT_FALSE(times.node().grad);
  EXPECT_FALSE(events.node().grad);
}

TEST_F(Values, BatchedMatmul) {
  const Tensor a = of({2, 1, 2}, {1, 2, 3, 4}), b = of({2, 1, 2}, {5, 6, 7, 8});
  EXPECT_THAT(matmul(a, b, Transpose::kSecond).values(), ElementsAre(17, 53));
  EXPECT_THAT(matmul(a, b, Transpose::kFirst).values(), ElementsAre(5, 6, 10, 12, 21, 24, 28, 32));
}

TEST_F(Values, ArgsortKeepsTiesInOrder) {
  const Tensor x = of({5}, {3, 1, 3, -2, 1});
  EXPECT_THAT(argsort(x).values(), ElementsAre(3, 1, 4, 0, 2));
  EXPECT_THAT(argsort(x, Order::kDescending).values(), ElementsAre(0, 2, 1, 4, 3));
  EXPECT_THAT(gather(x, argsort(x)).values(), ElementsAre(-2, 1, 1, 3, 3));
  EXPECT_THAT(argsort(indices_of(device, {9, 2, 5})).values(), ElementsAre(1, 2, 0));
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
  // AdamW goes to 1 − 0.05 − 0.1. Gradients: 2, then 1.7. Moments: 0.35 / 0.19 and 0.006886 / 0.001999.
  EXPECT_NEAR(two_steps(adamw(0.1, 0.5)), 0.85 * 0.95 - 0.1 * (0.35 / 0.19) / std::sqrt(0.006886 / 0.001999), 1e-8);
}

// With a gradient of 1, plain SGD moves a weight by the step's rate.
TEST_F(Values, TheRateWarmsUpAndThenFallsAlongACosine) {
  const auto rates = [&](int64_t warmup_steps, int64_t cosine_steps) {
    Parameters parameters(device, 0);
    const Tensor w = parameters.add("w", {1}, Init::constant(0));
    UpdateRule rule = sgd(4);
    rule.warmup_steps = warmup_steps;
    rule.cosine_steps = cosine_steps;
    const Optimizer optimizer(parameters, rule);
    std::vector<double> moves(7);
    for (double& move : moves) {
      const double before = w.item();
      backward(sum(w));
      optimizer.step();
      move = before - w.item();
    }
    return moves;
  };
  EXPECT_THAT(rates(4, 0), Near({1, 2, 3, 4, 4, 4, 4}));
  EXPECT_THAT(rates(0, 3), Near({4, 3, 1, 0, 0, 0, 0}));
  EXPECT_THAT(rates(2, 5), Near({2, 4, 4, 3, 1, 0, 0}));
}

TEST_F(Values, ClippingUsesTheNormOfAllParameters) {
  const auto stepped = [&](double clip_norm) {
    Parameters parameters(device, 0);
    const Tensor a = parameters.add("a", {1}, Init::constant(0)), b = parameters.add("b", {1}, Init::constant(0));
    UpdateRule rule = sgd(1);
    rule.clip_norm = clip_norm;
    const Optimizer optimizer(parameters, rule);
    backward(3 * a - 4 * b);
    optimizer.step();
    return std::vector{a.item(), b.item()};
  };
  EXPECT_THAT(stepped(2), Near({-1.2, 1.6}));
  EXPECT_THAT(stepped(6), Near({-3, 4}));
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
