#include <limits>

#include "milgrad/engine/fused_ops.h"
#include "milgrad/engine/shapes.h"

namespace milgrad {
namespace {

constexpr int64_t kMostPixels = std::numeric_limits<int32_t>::max();  // Kernels number them in 32 bits.

void expect_images(const char* what, const Tensor& x) {
  expect_shape(what, x, {kAnySize, kAnySize, kAnySize, kAnySize});
}

math::Window window_over(const char* op, const Tensor& x, int64_t size, int64_t stride, int64_t pad) {
  require(stride > 0 && size > 0 && pad >= 0 && 2 * pad <= size, "{}: no window has size {}, stride {} and pad {}", op,
          size, stride, pad);
  require(std::min(x.dim(1), x.dim(2)) + 2 * pad >= size, "{}: x's images of {}×{} are too small for this network", op,
          x.dim(2), x.dim(1));
  require(x.size() / x.dim(3) <= kMostPixels, "{}: x must have under 2^31 pixels", op);
  return {x.dim(0), x.dim(1), x.dim(2), x.dim(3), size, stride, pad};
}

Tensor like(const Tensor& x) { return Tensor::empty(x.device(), x.shape(), x.type()); }

void expect_residual(const char* what, const Tensor& residual, const Tensor& y) {
  if (!residual) return;
  expect_shape(what, residual, y.shape(), y);
  require(residual.type() == y.type(), "{} must have the type of x", what);
}

}  // namespace

Tensor normalise_pixels(const Tensor& rgb, const PixelScale& scale) {
  require(rgb && rgb.type() == DType::kU8 && rgb.rank() == 4 && rgb.dim(3) == 3,
          "normalise_pixels: rgb must be uint8 [images, height, width, 3]");
  const BackendInfo& info = rgb.device().info();
  Tensor out = Tensor::empty(rgb.device(), {rgb.dim(0), rgb.dim(1), rgb.dim(2), info.image_channels}, info.storage);
  op::Pixels pixels{rgb.buffer(), out.buffer(), rgb.size() / 3, info.image_channels};
  for (int c = 0; c < 3; ++c) {
    pixels.gain[c] = 1 / scale.deviation[c];
    pixels.offset[c] = -scale.mean[c] / scale.deviation[c];
  }
  rgb.device().run(pixels);
  return out;
}

Tensor pad_image_filter(const Tensor& filter) {
  expect_shape("pad_image_filter: filter", filter, {kAnySize, kAnySize, kAnySize, 3});
  const int64_t extra = filter.device().info().image_channels - 3;
  if (extra == 0) return filter;
  return concat({filter, Tensor::full(filter.device(), {filter.dim(0), filter.dim(1), filter.dim(2), extra}, 0)}, 3);
}

Tensor conv2d(const Tensor& x, const Tensor& filter, ConvOptions options) {
  expect_images("conv2d: x", x);
  expect_shape("conv2d: filter", filter, {kAnySize, kAnySize, kAnySize, kAnySize}, x);
  const int64_t outputs = filter.dim(0), size = filter.dim(1);
  const math::Window window = window_over("conv2d", x, size, options.stride, options.padded ? size / 2 : 0);
  expect_shape("conv2d: filter", filter, {outputs, size, size, window.channels});
  const Device& device = x.device();
  const Tensor bias = options.bias, residual = std::move(options.residual);
  for (const Tensor& weight : {filter, bias}) {
    require(!weight.requires_grad() || weight.type() == device.info().real,
            "conv2d: a trained filter or bias must have the real type");
  }
  if (bias) expect_shape("conv2d: bias", bias, {outputs}, x);
  const Tensor w = filter.as(x.type());
  Tensor y = Tensor::empty(device, {window.images, window.out_height(), window.out_width(), outputs}, x.type());
  expect_residual("conv2d: residual", residual, y);
  // Writing over a residual that is needed no more saves a CPU a third of the traffic.
  if (residual && residual.sole_owner() && !grad_enabled() && device.info().on_host) y = residual.view(y.shape());
  const Activation activation = options.activation;
  device.run(op::Conv{window, outputs, x.buffer(), w.buffer(), y.buffer(), bias.as(x.type()).buffer(),
                      residual.buffer(), activation == Activation::kRelu, w.node().cache.get(),
                      options.overflow_flag.buffer()});
  return record(y, {x, filter, bias, residual}, [=](Tensor gradient, const Tensor& output) {
    Tensor dy = epilogue_grad(std::move(gradient), output, activation, bias);
    const op::Conv plain{window, outputs, x.buffer(), w.buffer()};
    if (filter.requires_grad()) device.run(op::ConvFilterGrad{plain, dy.buffer(), grad_sink(filter).buffer()});
    if (x.requires_grad()) {
      Tensor dx = like(x);
      device.run(op::ConvInputGrad{plain, dy.buffer(), dx.buffer()});
      add_grad(x, std::move(dx));
    }
    add_grad(residual, std::move(dy));
  });
}

Tensor max_pool(const Tensor& x, int64_t size, int64_t stride, int64_t pad, Activation activation) {
  expect_images("max_pool: x", x);
  require(size <= op::MaxPool::kMaxSize, "max_pool: size must be at most {}, not {}", op::MaxPool::kMaxSize, size);
  const math::Window window = window_over("max_pool", x, size, stride, pad);
  const Tensor y = Tensor::empty(x.device(), {x.dim(0), window.out_height(), window.out_width(), x.dim(3)}, x.type());
  const Tensor taps = grad_enabled() && x.requires_grad() ? Tensor::empty(x.device(), y.shape(), DType::kU8) : Tensor();
  const op::MaxPool forward{window, x.buffer(), y.buffer(), taps.buffer(), activation == Activation::kRelu};
  x.device().run(forward);
  return record(y, {x, taps}, [=](const Tensor& gradient, const Tensor&) {
    Tensor dx = like(x);
    x.device().run(op::MaxPoolGrad{forward, gradient.buffer(), dx.buffer()});
    add_grad(x, std::move(dx));
  });
}

Tensor mean_pool(const Tensor& x, int64_t cells) {
  expect_images("mean_pool: x", x);
  require(cells > 0, "mean_pool: cells must be positive, not {}", cells);
  const Tensor y = Tensor::empty(x.device(), {x.dim(0), x.dim(3) * cells * cells}, x.device().info().real);
  const op::MeanPool forward{x.buffer(), y.buffer(), x.dim(0), x.dim(1), x.dim(2), x.dim(3), cells};
  x.device().run(forward);
  return record(y, {x}, [=](const Tensor& gradient, const Tensor&) {
    Tensor dx = like(x);
    op::MeanPool back = forward;
    back.x = dx.buffer();
    back.y = gradient.buffer();
    back.backward = true;
    x.device().run(back);
    add_grad(x, std::move(dx));
  });
}

Tensor batch_norm(const Tensor& x, const NormParameters& norm, const Tensor& residual, Activation activation) {
  expect_numbers("batch_norm: x", x);
  const Device& device = x.device();
  const int64_t channels = x.dim(-1);
  for (const Tensor& part : {norm.gain, norm.bias, norm.running_mean, norm.running_variance}) {
    expect_shape("batch_norm: a tensor of norm", part, {channels}, x);
    require(part.type() == device.info().real, "batch_norm: the tensors of norm must have the real type");
  }
  const Tensor y = like(x), norms = Tensor::empty(device, {2, channels}, device.info().real);
  expect_residual("batch_norm: residual", residual, y);
  const op::BatchNorm forward{x.buffer(),
                              residual.buffer(),
                              y.buffer(),
                              norm.gain.buffer(),
                              norm.bias.buffer(),
                              norms.buffer(),
                              norm.running_mean.buffer(),
                              norm.running_variance.buffer(),
                              x.size() / channels,
                              channels,
                              activation == Activation::kRelu};
  device.run(forward);
  return record(y, {x, norm.gain, norm.bias, residual, norms}, [=](Tensor gradient, const Tensor& output) {
    Tensor dy = epilogue_grad(std::move(gradient), output, activation, {});
    Tensor dx = like(x);
    device.run(op::BatchNormGrad{forward, dy.buffer(), dx.buffer(), grad_sink(norm.gain).buffer(),
                                 grad_sink(norm.bias).buffer()});
    add_grad(x, std::move(dx));
    add_grad(residual, std::move(dy));
  });
}

}  // namespace milgrad
