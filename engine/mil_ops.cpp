#include "milgrad/engine/fused_ops.h"
#include "milgrad/engine/shapes.h"

namespace milgrad {

namespace {

// The kernel gives the gradient along with the loss. `name` is of the op that the user called.
Tensor named_row_loss(const char* name, const math::LogSumLoss& formula, const Tensor& any_scores,
                      const Tensor& labels) {
  const std::string prefix = std::string(name) + ": ";
  expect_shape((prefix + "scores").c_str(), any_scores, {kAnySize, kAnySize});
  const Tensor scores = to_real(any_scores);
  require(formula.temperature > 0, "{}: temperature must be positive, not {}", name, formula.temperature);
  if (formula.target == math::Target::kLabel)
    expect_indices((prefix + "labels").c_str(), labels, {scores.dim(0)}, scores);
  const Tensor loss = Tensor::empty(scores.device(), {1}, scores.type());
  const Tensor slopes = Tensor::empty(scores.device(), scores.shape(), scores.type());
  scores.device().run(op::RowLoss{formula, scores.buffer(), labels.buffer(), loss.buffer(), slopes.buffer(),
                                  scores.dim(0), scores.dim(1)});
  return record(loss, {scores}, [=](const Tensor& gradient, const Tensor&) {
    add_grad(scores, is_default_seed(gradient) ? slopes : slopes * gradient);
  });
}

void expect_one_value_each(const char* what, const Tensor& x, int64_t count, const Tensor& beside) {
  expect_given(what, x);
  expect_shape(what, x, x.rank() == 1 ? Shape{count} : Shape{count, 1}, beside);
}

}  // namespace

Tensor row_loss(const math::LogSumLoss& formula, const Tensor& scores, const Tensor& labels) {
  return named_row_loss("row_loss", formula, scores, labels);
}

Tensor epilogue_grad(Tensor gradient, const Tensor& output, Activation activation, const Tensor& bias, double scale) {
  const bool relu = activation == Activation::kRelu;
  if (!relu && !bias.requires_grad()) return gradient;
  if (relu) gradient = writable(std::move(gradient));
  gradient.device().run(op::EpilogueGrad{gradient.buffer(), relu ? output.buffer() : Buffer{},
                                         bias.requires_grad() ? grad_sink(bias).buffer() : Buffer{},
                                         output.size() / output.dim(-1), output.dim(-1), scale});
  return gradient;
}

Tensor linear(const Tensor& x, const Tensor& any_weight, const Tensor& any_bias, Activation activation,
              const math::Dropout& dropout) {
  expect_dropout("linear", dropout);
  // Only a ReLU's output shows which values were dropped, which is what the fused backward pass reads.
  if (activation == Activation::kNone && dropout.rate != 0)
    return milgrad::dropout(linear(x, any_weight, any_bias), dropout);
  expect_shape("linear: weight", any_weight, {kAnySize, kAnySize}, x);
  const int64_t outputs = any_weight.dim(0), inputs = any_weight.dim(1);
  expect_shape("linear: x", x, {kAnySize, inputs});
  if (any_bias) expect_shape("linear: bias", any_bias, {outputs}, x);
  const auto trainable = [](const Tensor& t) { return t.requires_grad() ? to_real(t) : t; };
  const Tensor weight = trainable(any_weight), bias = trainable(any_bias);
  const int64_t rows = x.dim(0);
  const Tensor w = weight.as(x.type()), y = Tensor::empty(x.device(), {rows, outputs}, x.type());
  x.device().run(op::Matmul{.a = x.buffer(),
                            .b = w.buffer(),
                            .c = y.buffer(),
                            .m = rows,
                            .n = outputs,
                            .k = inputs,
                            .transpose_b = true,
                            .bias = bias.as(x.type()).buffer(),
                            .relu = activation == Activation::kRelu,
                            .dropout = dropout,
                            .cache = w.node().cache.get()});
  return record(y, {x, weight, bias}, [=](Tensor gradient, const Tensor& output) {
    const Tensor dy = epilogue_grad(std::move(gradient), output, activation, bias, 1 / (1 - dropout.rate));
    add_product_grad(weight, dy, x, Transpose::kFirst);
    add_product_grad(x, dy, w, Transpose::kNone);
  });
}

Tensor row_dots(const Tensor& any_x, const Tensor& any_weight, const Tensor& any_bias) {
  expect_shape("row_dots: x", any_x, {kAnySize, kAnySize});
  expect_shape("row_dots: weight", any_weight, any_x.shape(), any_x);
  expect_shape("row_dots: bias", any_bias, {any_x.dim(0)}, any_x);
  const Tensor x = to_real(any_x), weight = to_real(any_weight), bias = to_real(any_bias);
  const Tensor out = Tensor::empty(x.device(), {1, x.dim(0)}, x.type());
  const op::RowDots forward{x.buffer(), weight.buffer(), bias.buffer(), out.buffer(), x.dim(0), x.dim(1)};
  x.device().run(forward);
  return record(out, {x, weight, bias}, [=](const Tensor& gradient, const Tensor&) {
    Tensor x_gradient = Tensor::empty(x.device(), x.shape(), x.type());
    x.device().run(op::RowDotsGrad{forward, gradient.buffer(), x_gradient.buffer(), grad_sink(weight).buffer(),
                                   grad_sink(bias).buffer()});
    add_grad(x, std::move(x_gradient));
  });
}

Tensor gated_attention(const Tensor& gates, const Tensor& any_weight, const Tensor& any_bias,
                       const math::Dropout& dropout) {
  expect_dropout("gated_attention", dropout);
  expect_shape("gated_attention: weight", any_weight, {kAnySize, kAnySize}, gates);
  expect_shape("gated_attention: gates", gates, {kAnySize, 2 * any_weight.dim(1)});
  expect_shape("gated_attention: bias", any_bias, {any_weight.dim(0)}, gates);
  const Tensor weight = to_real(any_weight), bias = to_real(any_bias);
  const Tensor scores = Tensor::empty(gates.device(), {gates.dim(0), weight.dim(0)}, weight.type());
  const op::GatedAttention forward{gates.buffer(), weight.buffer(), bias.buffer(), scores.buffer(),
                                   gates.dim(0),   weight.dim(1),   weight.dim(0), dropout};
  gates.device().run(forward);
  return record(scores, {gates, weight, bias}, [=](const Tensor& gradient, const Tensor&) {
    Tensor gate_gradient = Tensor::empty(gates.device(), gates.shape(), gates.type());
    gates.device().run(op::GatedAttentionGrad{forward, gradient.buffer(), gate_gradient.buffer(),
                                              grad_sink(weight).buffer(), grad_sink(bias).buffer()});
    add_grad(gates, std::move(gate_gradient));
  });
}

Tensor attention_pool(const Tensor& any_scores, const Tensor& values, const Segments& segments, Pooling pooling) {
  expect_shape("attention_pool: values", values, {kAnySize, kAnySize});
  expect_shape("attention_pool: scores", any_scores, {values.dim(0), kAnySize}, values);
  segments.expect_rows("attention_pool", values);
  const Tensor scores = to_real(any_scores);
  const Device& device = values.device();
  const int64_t width = values.dim(1), branches = scores.dim(1);
  constexpr int64_t kSums = sizeof(math::PoolSums<float>) / sizeof(float);
  const Tensor pooled = Tensor::empty(device, {segments.count() * branches, width}, scores.type());
  const Tensor sums = Tensor::empty(device, {pooled.dim(0), kSums}, scores.type());
  const op::AttentionPool forward{pooling,       scores.buffer(),        values.buffer(), pooled.buffer(),
                                  sums.buffer(), segments.for_kernels(), width,           branches};
  device.run(forward);
  // `forward` points into the segments, so the closure keeps them.
  return record(pooled, {scores, values, sums}, [=, kept = segments](const Tensor& gradient, const Tensor&) {
    Tensor score_gradient = Tensor::empty(device, scores.shape(), scores.type());
    Tensor value_gradient = Tensor::empty(device, values.shape(), values.type());
    device.run(op::AttentionPoolGrad{forward, gradient.buffer(), score_gradient.buffer(), value_gradient.buffer()});
    add_grad(scores, std::move(score_gradient));
    add_grad(values, std::move(value_gradient));
  });
}

Tensor attention_pool(const Tensor& scores, const Tensor& values, Pooling pooling, int64_t bags) {
  expect_shape("attention_pool: values", values, {kAnySize, kAnySize});
  require(bags > 0 && values.dim(0) % bags == 0, "attention_pool: {} rows of values don't make {} equal bags",
          values.dim(0), bags);
  const std::vector<int64_t> sizes(bags, values.dim(0) / bags);
  return attention_pool(scores, values, Segments(values.device(), sizes), pooling);
}

Tensor mean_pool_bags(const Tensor& values, const Segments& segments) {
  expect_shape("mean_pool_bags: values", values, {kAnySize, kAnySize});
  segments.expect_rows("mean_pool_bags", values);
  return attention_pool(Tensor::full(values.device(), {segments.rows(), 1}, 1), values, segments, Pooling::kLinear);
}

// Scores are a few columns, so a fused kernel would save little.
Tensor log_softmax(const Tensor& scores, const Segments& segments) {
  expect_shape("log_softmax: scores", scores, {kAnySize, kAnySize});
  segments.expect_rows("log_softmax", scores);
  if (segments.count() == 1) return log_softmax(scores, 0);
  std::vector<Tensor> bags;
  bags.reserve(segments.count());
  for (int64_t bag = 0; bag < segments.count(); ++bag) {
    bags.push_back(log_softmax(slice(scores, 0, segments.first(bag), segments.size(bag)), 0));
  }
  return concat(bags, 0);
}

Tensor cross_entropy(const Tensor& scores, const Tensor& labels) {
  return named_row_loss("cross_entropy", {}, scores, labels);
}

Tensor smooth_svm(const Tensor& scores, const Tensor& labels, double margin, double temperature) {
  return named_row_loss("smooth_svm", math::LogSumLoss::smooth_svm(margin, temperature), scores, labels);
}

Tensor cox_loss(const Tensor& risks, const Tensor& times, const Tensor& events) {
  expect_one_value_each("cox_loss: risks", risks, kAnySize, risks);
  expect_one_value_each("cox_loss: times", times, risks.size(), risks);
  expect_one_value_each("cox_loss: events", events, risks.size(), risks);
  const Tensor real_risks = to_real(risks);
  const Tensor real_times = to_real(times);
  const Tensor real_events = to_real(events);
  const Device& device = risks.device();
  const Tensor loss = Tensor::empty(device, {1}, real_risks.type());
  const Tensor slopes = Tensor::empty(device, risks.shape(), real_risks.type());
  device.run(op::CoxLoss{real_risks.buffer(), real_times.buffer(), real_events.buffer(), loss.buffer(), slopes.buffer(),
                         risks.size()});
  return record(loss, {real_risks}, [=](const Tensor& gradient, const Tensor&) {
    add_grad(real_risks, is_default_seed(gradient) ? slopes : slopes * gradient);
  });
}

Tensor unit_rows(const Tensor& x) {
  expect_shape("unit_rows: x", x, {kAnySize, kAnySize});
  const Tensor real = to_real(x);
  const auto run = [=](const Tensor& gradient) {
    Tensor out = Tensor::empty(real.device(), real.shape(), real.type());
    real.device().run(op::UnitRows{real.buffer(), gradient.buffer(), out.buffer(), real.dim(0), real.dim(1)});
    return out;
  };
  return record(run({}), {real}, [=](const Tensor& gradient, const Tensor&) { add_grad(real, run(gradient)); });
}

Tensor nt_xent_bags(const Tensor& tiles, const Tensor& bags, double temperature) {
  expect_shape("nt_xent_bags: tiles", tiles, {kAnySize, kAnySize});
  expect_shape("nt_xent_bags: bags", bags, {kAnySize, tiles.dim(1)}, tiles);
  const Tensor similarities = matmul(unit_rows(tiles), unit_rows(bags), Transpose::kSecond);
  require(bags.dim(0) > 1 && tiles.dim(0) % bags.dim(0) == 0,
          "nt_xent_bags: tiles and bags must make two or more equal bags, not {} tiles in {}", tiles.dim(0),
          bags.dim(0));
  return named_row_loss("nt_xent_bags", {.target = math::Target::kOwnBag, .temperature = temperature}, similarities,
                        {});
}

Tensor nt_xent_pairs(const Tensor& first, const Tensor& second, double temperature) {
  expect_shape("nt_xent_pairs: first", first, {kAnySize, kAnySize});
  expect_shape("nt_xent_pairs: second", second, first.shape(), first);
  const Tensor views = unit_rows(concat({first, second}, 0));
  return named_row_loss("nt_xent_pairs", {.target = math::Target::kPartner, .temperature = temperature},
                        matmul(views, views, Transpose::kSecond), {});
}

}  // namespace milgrad
