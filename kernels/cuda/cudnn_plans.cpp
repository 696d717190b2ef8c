#include "milgrad/kernels/cuda/cudnn_plans.h"

#include <algorithm>

namespace milgrad::cuda {
namespace {

enum TensorId : int64_t { kX = 1, kFilter, kY, kBias, kResidual, kFirstVirtual };

int64_t alignment_of(const op::Conv& conv) {
  uintptr_t bits = 16;
  for (const Buffer& b : {conv.x, conv.filter, conv.y, conv.bias, conv.residual})
    bits |= reinterpret_cast<uintptr_t>(b.data);
  return int64_t{1} << std::countr_zero(bits);
}

// cuDNN lists axes as NCHW whatever the layout, which the strides give. Virtual tensors hold float32 sums.
Descriptor nhwc_tensor(const op::Conv& conv, int64_t id, int64_t n, int64_t h, int64_t w, int64_t c) {
  const DType type = id >= kFirstVirtual ? DType::kF32 : conv.x.type;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           type == DType::kF16    ? CUDNN_DATA_HALF
           : type == DType::kBf16 ? CUDNN_DATA_BFLOAT16
                                  : CUDNN_DATA_FLOAT)
      .set_integers(CUDNN_ATTR_TENSOR_DIMENSIONS, {n, c, h, w})
      .set_integers(CUDNN_ATTR_TENSOR_STRIDES, {h * w * c, 1, w * c, c})
      .set_integers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set_integers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {alignment_of(conv)})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id >= kFirstVirtual)
      .finalize();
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
Descriptor operation_graph(const ConvCall& call, const PlanTarget& target) {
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
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (target.handle != nullptr) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  return graph.refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations).finalize();
}

}  // namespace

std::string conv_key(const ConvCall& call) {
  const op::Conv& c = call.conv;
  const math::Window& w = c.window;
  return fmt::format("pass{}-type{}-{}x{}x{}x{}-to{}-size{}-stride{}-pad{}-align{}{}{}{}", static_cast<int>(call.pass),
                     static_cast<int>(c.x.type), w.images, w.height, w.width, w.channels, c.outputs, w.size, w.stride,
                     w.pad, alignment_of(c), c.residual ? "-residual" : "", c.bias ? "-bias" : "",
                     c.relu ? "-relu" : "");
}

std::vector<ConvEngine> conv_engines(const ConvCall& call, const PlanTarget& target) {
  const Descriptor graph = operation_graph(call, target);
  std::vector<ConvEngine> engines;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (target.properties) heuristics.refer(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, {*target.properties});
    if (!heuristics.try_finalize()) continue;
    for (const Descriptor& config :
         heuristics.get_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 64)) {
      const Descriptor engine =
          config.get_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
      const auto notes = engine.get<cudnnBackendNumericalNote_t>(
          CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
      const auto behaviour = engine.get<cudnnBackendBehaviorNote_t>(
          CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
      const auto has = [&](cudnnBackendNumericalNote_t note) { return std::ranges::count(notes, note) > 0; };
      const bool tensor_cores = has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);  // On float32, that means TF32.
      const bool inexact = (tensor_cores && call.conv.x.type == DType::kF32) ||
                           has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
                           has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) || has(CUDNN_NUMERICAL_NOTE_FFT) ||
                           has(CUDNN_NUMERICAL_NOTE_WINOGRAD);
      if (inexact || has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)) continue;
      if (std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0)
        engines.push_back({config, tensor_cores});
    }
  }
  return engines;
}

std::optional<ConvPlan> build_plan(const ConvEngine& engine, const PlanTarget& target) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {engine.config});
  if (target.handle != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  if (target.properties) plan.refer(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, {*target.properties});
  if (!plan.try_finalize()) return std::nullopt;
  return ConvPlan{plan, plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1).at(0)};
}

Descriptor bind_buffers(const ConvCall& call, void* workspace) {
  const op::Conv& c = call.conv;
  std::vector<int64_t> ids;
  std::vector<void*> pointers;
  for (const auto& [id, buffer] :
       {std::pair(kX, c.x), {kFilter, c.filter}, {kY, c.y}, {kBias, c.bias}, {kResidual, c.residual}}) {
    if (!buffer) continue;
    ids.push_back(id);
    pointers.push_back(buffer.data);
  }
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set_integers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finalize();
}

}  // namespace milgrad::cuda
