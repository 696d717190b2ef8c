#include "milgrad/engine/transformer_ops.h"

#include "milgrad/engine/shapes.h"

namespace milgrad {
namespace {

Tensor without_gradient(Tensor output, std::vector<Tensor> inputs) {
  return record(std::move(output), std::move(inputs),
                [](const Tensor&, const Tensor&) { fail("a transformer's ops have no gradients"); });
}

}  // namespace

Tensor layer_norm(const Tensor& stream, const Tensor& addend, const Tensor& gain, const Tensor& bias, double epsilon) {
  const BackendInfo& info = stream.device().info();
  expect_shape("layer norm's input", stream, {kAnySize, kAnySize});
  for (const Tensor& part : {gain, bias}) expect_shape("a parameter of layer norm", part, {stream.dim(1)}, stream);
  if (addend) expect_shape("layer norm's addend", addend, stream.shape(), stream);
  require(stream.type() == info.real, "layer norm's input must have the real type");
  const Tensor y = Tensor::empty(stream.device(), stream.shape(), info.storage);
  stream.device().run(op::LayerNorm{stream.buffer(), addend.as(info.storage).buffer(), gain.as(info.real).buffer(),
                                    bias.as(info.real).buffer(), y.buffer(), stream.dim(0), stream.dim(1), epsilon});
  return without_gradient(y, {stream, addend, gain, bias});
}

Tensor activate(const Tensor& x, Nonlinearity kind) {
  expect_shape("an activation's input", x, {kAnySize, kAnySize});
  require(kind == Nonlinearity::kGelu || x.dim(1) % 2 == 0, "SwiGLU needs an even width");
  const Tensor y = Tensor::empty(x.device(), {x.dim(0), x.dim(1) / (kind == Nonlinearity::kGelu ? 1 : 2)}, x.type());
  x.device().run(op::Activate{kind, x.buffer(), y.buffer(), y.dim(0), y.dim(1)});
  return without_gradient(y, {x});
}

Tensor self_attention(const Tensor& qkv, int64_t images, int64_t heads) {
  expect_shape("self-attention's input", qkv, {kAnySize, kAnySize});
  require(std::min(images, heads) > 0 && qkv.dim(0) % images == 0 && qkv.dim(1) % (3 * heads) == 0,
          "self-attention's input doesn't split into {} images and {} heads", images, heads);
  const int64_t head_size = qkv.dim(1) / 3 / heads;
  require(head_size <= op::SelfAttention::kMaxHeadSize, "a head of {} values is over the limit of 128", head_size);
  const Tensor y = Tensor::empty(qkv.device(), {qkv.dim(0), heads * head_size}, qkv.type());
  qkv.device().run(op::SelfAttention{qkv.buffer(), y.buffer(), images, qkv.dim(0) / images, heads, head_size});
  return without_gradient(y, {qkv});
}

}  // namespace milgrad
