#include "milgrad/kernels/cuda/cudnn_graphs.h"

#include <utility>

namespace milgrad::cuda {
namespace {

enum TensorId : int64_t { kX = 1, kFilter, kY, kBias, kResidual, kQuery, kKey, kValue, kScale, kFirstVirtual };

constexpr int64_t kFullAlignment = 16;              // Bytes.
constexpr int64_t kTimedMultiplications = 1 << 28;  // The engines of a smaller convolution are not timed.

int64_t alignment_of(std::initializer_list<Buffer> buffers) {
  uintptr_t bits = kFullAlignment;
  for (const Buffer& buffer : buffers) bits |= reinterpret_cast<uintptr_t>(buffer.data);
  return int64_t{1} << std::countr_zero(bits);
}

int64_t alignment_of(const op::Conv& c) { return alignment_of({c.x, c.filter, c.y, c.bias, c.residual}); }

// Virtual tensors hold float32 sums, and the scale is a float on the host.
Descriptor tensor(int64_t id, DType type, int64_t alignment, const std::vector<int64_t>& shape,
                  const std::vector<int64_t>& strides) {
  const auto sixteen_bits = type == DType::kF16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  const auto data = id >= kScale || type == DType::kF32 ? CUDNN_DATA_FLOAT : sixteen_bits;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, data)
      .set_integers(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set_integers(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set_integers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set_integers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {alignment})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id >= kFirstVirtual)
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, id == kScale)
      .finalize();
}

// cuDNN lists axes as NCHW whatever the layout, which the strides give.
Descriptor nhwc_tensor(const op::Conv& conv, int64_t id, int64_t n, int64_t h, int64_t w, int64_t c) {
  return tensor(id, conv.x.type, alignment_of(conv), {n, c, h, w}, {h * w * c, 1, w * c, c});
}

Descriptor output_tensor(const op::Conv& conv, int64_t id) {
  return nhwc_tensor(conv, id, conv.window.images, conv.window.out_height(), conv.window.out_width(), conv.outputs);
}

Descriptor convolution(const ConvCall& call, const Descriptor& y) {
  struct Names {
    cudnnBackendDescriptorType_t type;
    Descriptor::Name x, filter, y, settings, alpha, beta;
  };
  static constexpr Names kPasses[] = {
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}};
  const Names& names = kPasses[call.pass];
  const math::Window& w = call.conv.window;
  const Descriptor settings =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
          .set_integers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
          .set_integers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {w.pad, w.pad})
          .set_integers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {w.pad, w.pad})
          .set_integers(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
          .set_integers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {w.stride, w.stride})
          .finalize();
  return Descriptor(names.type)
      .refer(names.x, {nhwc_tensor(call.conv, kX, w.images, w.height, w.width, w.channels)})
      .refer(names.filter, {nhwc_tensor(call.conv, kFilter, call.conv.outputs, w.size, w.size, w.channels)})
      .refer(names.y, {y})
      .refer(names.settings, {settings})
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

// An addition or, with nothing to add, a ReLU.
Descriptor pointwise(const Descriptor& in, const std::optional<Descriptor>& addend, const Descriptor& out) {
  const Descriptor mode = Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                              .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
                                   addend ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
                              .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                              .finalize();
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.refer(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {mode})
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {in})
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {out});
  if (addend) operation.refer(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*addend});
  return operation.finalize();
}

// The residual comes before the bias: the other order has only engines that compile at run time, a second a plan.
std::vector<Descriptor> conv_operations(const ConvCall& call) {
  const op::Conv& conv = call.conv;
  std::vector<std::optional<Descriptor>> steps;
  if (conv.residual) steps.emplace_back(output_tensor(conv, kResidual));
  if (conv.bias) steps.emplace_back(nhwc_tensor(conv, kBias, 1, 1, 1, conv.outputs));
  if (conv.relu) steps.emplace_back();
  const auto result_of = [&](int64_t step) {
    return output_tensor(conv, step == std::ssize(steps) ? kY : kFirstVirtual + step);
  };
  Descriptor result = result_of(0);
  std::vector<Descriptor> operations{convolution(call, result)};
  for (const std::optional<Descriptor>& addend : steps) {
    const Descriptor in = std::exchange(result, result_of(std::ssize(operations)));
    operations.push_back(pointwise(in, addend, result));
  }
  return operations;
}

// Its axes are image, head, token and value. The fused op came with cuDNN 9.13.1, and takes 16-bit types alone.
std::vector<Descriptor> attention_operations([[maybe_unused]] const op::SelfAttention& op) {
#if CUDNN_VERSION >= 91301
  if (op.y.type == DType::kF32 || op.head_size % 8 != 0 || op.tokens == 1 ||
      alignment_of({op.qkv, op.y}) < kFullAlignment || cudnnGetVersion() < 91301)
    return {};
  const auto heads = [&](int64_t id) {
    const int64_t row = op.heads * op.head_size * (id == kY ? 1 : 3);
    return tensor(id, op.y.type, kFullAlignment, {op.images, op.heads, op.tokens, op.head_size},
                  {op.tokens * row, op.head_size, row, 1});
  };
  return {
      Descriptor(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
          .refer(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, {heads(kQuery)})
          .refer(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, {heads(kKey)})
          .refer(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, {heads(kValue)})
          .refer(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, {heads(kY)})
          .refer(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, {tensor(kScale, DType::kF32, 4, {1, 1, 1, 1}, {1, 1, 1, 1})})
          .finalize()};
#else
  return {};
#endif
}

}  // namespace

Graph conv_graph(const ConvCall& call) {
  const op::Conv& c = call.conv;
  const math::Window& w = c.window;
  return {.key = fmt::format("pass{}-type{}-{}x{}x{}x{}-to{}-size{}-stride{}-pad{}-align{}{}{}{}",
                             static_cast<int>(call.pass), static_cast<int>(c.x.type), w.images, w.height, w.width,
                             w.channels, c.outputs, w.size, w.stride, w.pad, alignment_of(c),
                             c.residual ? "-residual" : "", c.bias ? "-bias" : "", c.relu ? "-relu" : ""),
          .operations = [call] { return conv_operations(call); },
          .buffers = {{kX, c.x}, {kFilter, c.filter}, {kY, c.y}, {kBias, c.bias}, {kResidual, c.residual}},
          .type = c.x.type,
          .worth_timing = w.out_pixels() * w.patch() * c.outputs >= kTimedMultiplications};
}

Graph attention_graph(const op::SelfAttention& op) {
  const int64_t width = op.heads * op.head_size;
  const auto scale = std::make_shared<float>(1 / std::sqrt(op.head_size));
  return {.key = fmt::format("attention-type{}-{}x{}x{}x{}-align{}", static_cast<int>(op.y.type), op.images, op.tokens,
                             op.heads, op.head_size, alignment_of({op.qkv, op.y})),
          .operations = [op, scale] { return attention_operations(op); },  // It keeps the scale alive.
          .buffers = {{kQuery, op.qkv},
                      {kKey, op.qkv + width},
                      {kValue, op.qkv + 2 * width},
                      {kY, op.y},
                      {kScale, {scale.get()}}},
          .type = op.y.type,
          .may_compile = true};
}

}  // namespace milgrad::cuda
