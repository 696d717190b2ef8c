#include "milgrad/kernels/op_cost.h"

namespace milgrad {
namespace {

double moved(Buffer buffer, double count) { return buffer ? count * static_cast<double>(size_of(buffer.type)) : 0; }

// An op that makes `passes` over `count` elements of the buffer's type.
OpCost streaming(const char* name, Buffer buffer, double count, double passes, double flops_each) {
  return {name, count * flops_each, moved(buffer, count * passes)};
}

OpCost convolution(const char* name, const op::Conv& op) {
  const math::Window& w = op.window;
  const double outputs = w.out_pixels() * op.outputs;
  return {name, 2 * outputs * w.patch(),
          moved(op.x, w.in_pixels() * w.channels + op.outputs * w.patch() + outputs) + moved(op.residual, outputs)};
}

OpCost max_pooling(const char* name, const op::MaxPool& op) {
  const math::Window& w = op.window;
  const double outputs = w.out_pixels() * w.channels;
  return {name, outputs * w.size * w.size, moved(op.x, w.in_pixels() * w.channels + outputs) + moved(op.taps, outputs)};
}

OpCost cost(const op::Fill& op) { return streaming("fill", op.out, op.count, 1, 0); }
OpCost cost(const op::Copy& op) {
  const double count = op.rows * op.columns;
  return {"copy", op.accumulate ? count : 0, moved(op.in, count) + moved(op.out, op.accumulate ? 2 * count : count)};
}
OpCost cost(const op::Elementwise& op) { return streaming("elementwise", op.out, op.count, op.gradient ? 3 : 2, 1); }
OpCost cost(const op::Reduce& op) { return streaming("reduce", op.in, op.outer * op.length * op.inner, 1, 1); }
OpCost cost(const op::Rearrange& op) { return streaming("rearrange", op.out, op.count, 2, 0); }
OpCost cost(const op::Cumsum& op) { return streaming("cumsum", op.in, op.outer * op.length * op.inner, 2, 1); }
OpCost cost(const op::Matmul& op) {
  return {"matmul", 2.0 * op.m * op.n * op.k,
          moved(op.a, (op.m + op.n) * op.k) + moved(op.c, op.m * op.n * (op.accumulate ? 2 : 1))};
}
OpCost cost(const op::Drop& op) { return streaming("dropout", op.in, op.count, 2, 1); }
OpCost cost(const op::EpilogueGrad& op) {
  return streaming("epilogue_grad", op.gradient, op.rows * op.columns, op.output ? 3 : 1, 2);
}
OpCost cost(const op::Gather& op) {
  return streaming(op.scatter ? "scatter" : "gather", op.picked, op.count * op.columns, 2, 0);
}
OpCost cost(const op::TopK& op) { return streaming("top_k", op.scores, op.rows, 1, 1); }
OpCost cost(const op::Sample& op) { return streaming("sample", op.drawn, op.count, 2, 0); }
OpCost cost(const op::GatedAttention& op) {
  return streaming("gated_attention", op.gates, op.rows * op.width, 2, 40 + 2 * op.branches);
}
OpCost cost(const op::GatedAttentionGrad& op) {
  const op::GatedAttention& f = op.forward;
  return streaming("gated_attention_grad", f.gates, f.rows * f.width, 4, 48 + 4 * f.branches);
}
OpCost cost(const op::AttentionPool& op) {
  return streaming("attention_pool", op.values, op.bags.total_rows * op.width, 1, 2 * op.branches);
}
OpCost cost(const op::AttentionPoolGrad& op) {
  const op::AttentionPool& f = op.forward;
  return streaming("attention_pool_grad", f.values, f.bags.total_rows * f.width, 2, 4 * f.branches);
}
OpCost cost(const op::RowLoss& op) { return streaming("row_loss", op.scores, op.rows * op.columns, 2, 40); }
OpCost cost(const op::CoxLoss& op) { return streaming("cox_loss", op.risks, op.count, 4, 100); }
OpCost cost(const op::UnitRows& op) {
  return streaming("unit_rows", op.in, op.rows * op.columns, op.gradient ? 3 : 2, op.gradient ? 7 : 3);
}
OpCost cost(const op::RowDots& op) { return streaming("row_dots", op.x, op.rows * op.columns, 2, 2); }
OpCost cost(const op::RowDotsGrad& op) {
  return streaming("row_dots_grad", op.forward.x, op.forward.rows * op.forward.columns, 5, 3);
}
OpCost cost(const op::Clip& op) { return streaming("clip", op.gradients, op.count, 3, 3); }
OpCost cost(const op::Update& op) {
  const bool adam = op.rule.method != math::Method::kSgd;
  const int moments = (op.first_moment ? 1 : 0) + (op.second_moment ? 1 : 0);
  const int passes = 2 * (2 + moments);  // Weights, gradients and moments are each read and written.
  return {adam ? "adam" : "sgd", (adam ? 14.0 : 6.0) * op.count,
          moved(op.weights, passes * op.count) + moved(op.shadow, op.count)};
}
OpCost cost(const op::Pixels& op) {
  return {"pixels", 6.0 * op.count, moved(op.rgb, 3 * op.count) + moved(op.out, op.channels * op.count)};
}
OpCost cost(const op::Conv& op) { return convolution(op.window.size == 1 ? "conv_1x1" : "conv", op); }
OpCost cost(const op::ConvInputGrad& op) { return convolution("conv_input_grad", op.forward); }
OpCost cost(const op::ConvFilterGrad& op) { return convolution("conv_filter_grad", op.forward); }
OpCost cost(const op::MaxPool& op) { return max_pooling("max_pool", op); }
OpCost cost(const op::MaxPoolGrad& op) { return max_pooling("max_pool_grad", op.forward); }
OpCost cost(const op::MeanPool& op) {
  return streaming(op.backward ? "mean_pool_grad" : "mean_pool", op.x, op.images * op.height * op.width * op.channels,
                   1, 2);
}
OpCost cost(const op::BatchNorm& op) {
  return streaming("batch_norm", op.x, op.rows * op.channels, op.residual ? 3 : 2, 8);
}
OpCost cost(const op::BatchNormGrad& op) {
  return streaming("batch_norm_grad", op.forward.x, op.forward.rows * op.forward.channels, 3, 12);
}

OpCost cost(const op::LayerNorm& op) {
  const double count = op.rows * op.width;
  return {"layer_norm", 8 * count,
          moved(op.x, count) + moved(op.addend, count) + moved(op.sum, count) + moved(op.y, count)};
}
OpCost cost(const op::LayerNormGrad& op) {
  const double count = op.forward.rows * op.forward.width;
  return {"layer_norm_grad", 16 * count, moved(op.forward.x, 2 * count) + moved(op.y_gradient, count)};
}
OpCost cost(const op::Activate& op) {
  const bool gelu = op.kind == math::Nonlinearity::kGelu;
  return streaming(gelu ? "gelu" : "swiglu", op.x, op.rows * op.width, gelu ? 2 : 3, gelu ? 36 : 22);
}
OpCost cost(const op::ActivateGrad& op) {
  const op::Activate& f = op.forward;
  const bool gelu = f.kind == math::Nonlinearity::kGelu;
  return streaming(gelu ? "gelu_grad" : "swiglu_grad", f.x, f.rows * f.width, gelu ? 3 : 5, gelu ? 40 : 28);
}
OpCost cost(const op::SelfAttention& op) {
  return streaming("self_attention", op.y, op.images * op.tokens * op.heads * op.head_size, 4, 4 * op.tokens);
}
OpCost cost(const op::SelfAttentionGrad& op) {
  const op::SelfAttention& f = op.forward;
  return streaming("self_attention_grad", f.qkv, f.images * f.tokens * f.heads * f.head_size, 7, 10 * f.tokens);
}

}  // namespace

OpCost cost_of(const op::Any& op) {
  return std::visit([](const auto& arguments) { return cost(arguments); }, op);
}

}  // namespace milgrad
