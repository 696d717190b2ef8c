#include "milgrad/engine/transformer_ops.h"

#include "milgrad/engine/shapes.h"

namespace milgrad {
namespace {

// Makes `y` the differentiable layer norm of the real `x`.
Tensor record_layer_norm(const Tensor& y, const Tensor& x, const Tensor& gain, const Tensor& bias, double epsilon) {
  return record(y, {x, gain, bias}, [=](const Tensor& gradient, const Tensor&) {
    const op::LayerNorm forward{
        .x = x.buffer(), .gain = gain.buffer(), .rows = x.dim(0), .width = x.dim(1), .epsilon = epsilon};
    Tensor x_gradient = Tensor::empty(x.device(), x.shape(), x.type());
    x.device().run(op::LayerNormGrad{forward, gradient.buffer(), x_gradient.buffer(), grad_sink(gain).buffer(),
                                     grad_sink(bias).buffer()});
    add_grad(x, std::move(x_gradient));
  });
}

}  // namespace

Tensor layer_norm(const Tensor& any_x, const Tensor& any_gain, const Tensor& any_bias, double epsilon) {
  expect_shape("layer_norm: x", any_x, {kAnySize, kAnySize});
  expect_shape("layer_norm: gain", any_gain, {any_x.dim(1)}, any_x);
  expect_shape("layer_norm: bias", any_bias, {any_x.dim(1)}, any_x);
  const Tensor x = to_real(any_x), gain = to_real(any_gain), bias = to_real(any_bias);
  const Tensor y = Tensor::empty(x.device(), x.shape(), x.device().info().storage);
  x.device().run(op::LayerNorm{.x = x.buffer(),
                               .gain = gain.buffer(),
                               .bias = bias.buffer(),
                               .y = y.buffer(),
                               .rows = x.dim(0),
                               .width = x.dim(1),
                               .epsilon = epsilon});
  return record_layer_norm(y, x, gain, bias, epsilon);
}

NormalisedSum add_and_layer_norm(Tensor stream, const Tensor& any_addend, const Tensor& any_gain,
                                 const Tensor& any_bias, double epsilon) {
  expect_shape("add_and_layer_norm: stream", stream, {kAnySize, kAnySize});
  expect_shape("add_and_layer_norm: gain", any_gain, {stream.dim(1)}, stream);
  expect_shape("add_and_layer_norm: bias", any_bias, {stream.dim(1)}, stream);
  stream = to_real(stream);
  if (!any_addend) return {stream, layer_norm(stream, any_gain, any_bias, epsilon)};
  expect_shape("add_and_layer_norm: addend", any_addend, stream.shape(), stream);
  const Tensor addend = to_storage(any_addend), gain = to_real(any_gain), bias = to_real(any_bias);
  const Device& device = addend.device();
  const bool unseen = stream.sole_owner() && !stream.requires_grad();
  const Tensor sum = unseen ? detach(stream) : Tensor::empty(device, stream.shape(), stream.type());
  const Tensor y = Tensor::empty(device, stream.shape(), addend.type());
  device.run(op::LayerNorm{stream.buffer(), addend.buffer(), sum.buffer(), gain.buffer(), bias.buffer(), y.buffer(),
                           stream.dim(0), stream.dim(1), epsilon});
  record(sum, {stream, addend}, [=](const Tensor& gradient, const Tensor&) {
    add_grad(stream, gradient);
    add_grad(addend, gradient);
  });
  return {sum, record_layer_norm(y, sum, gain, bias, epsilon)};
}

Tensor activate(const Tensor& x, Nonlinearity kind) {
  expect_shape("activate: x", x, {kAnySize, kAnySize});
  require(kind == Nonlinearity::kGelu || x.dim(1) % 2 == 0, "activate: SwiGLU needs an x of even width, not {}",
          x.dim(1));
  const int64_t width = kind == Nonlinearity::kGelu ? x.dim(1) : x.dim(1) / 2;
  const Tensor y = Tensor::empty(x.device(), {x.dim(0), width}, x.type());
  const op::Activate forward{kind, x.buffer(), y.buffer(), x.dim(0), width};
  x.device().run(forward);
  return record(y, {x}, [=](const Tensor& gradient, const Tensor&) {
    Tensor x_gradient = Tensor::empty(x.device(), x.shape(), x.type());
    x.device().run(op::ActivateGrad{forward, gradient.buffer(), x_gradient.buffer()});
    add_grad(x, std::move(x_gradient));
  });
}

Tensor self_attention(const Tensor& qkv, int64_t images, int64_t heads) {
  expect_shape("self_attention: qkv", qkv, {kAnySize, kAnySize});
  if (std::min(images, heads) <= 0 || qkv.dim(0) % images != 0 || qkv.dim(1) % (math::kQkvParts * heads) != 0) {
    fail("self_attention: qkv of {} doesn't split into {} images and {} heads", to_string(qkv.shape()), images, heads);
  }
  const int64_t head_size = qkv.dim(1) / math::kQkvParts / heads;
  require(head_size <= op::SelfAttention::kMaxHeadSize,
          "self_attention: qkv has heads of {} values, and {} is the most", head_size, op::SelfAttention::kMaxHeadSize);
  const Tensor y = Tensor::empty(qkv.device(), {qkv.dim(0), heads * head_size}, qkv.type());
  const op::SelfAttention forward{qkv.buffer(), y.buffer(), images, qkv.dim(0) / images, heads, head_size};
  qkv.device().run(forward);
  return record(y, {qkv}, [=](const Tensor& gradient, const Tensor&) {
    Tensor qkv_gradient = Tensor::empty(qkv.device(), qkv.shape(), qkv.type());
    qkv.device().run(op::SelfAttentionGrad{forward, gradient.buffer(), qkv_gradient.buffer()});
    add_grad(qkv, std::move(qkv_gradient));
  });
}

}  // namespace milgrad
