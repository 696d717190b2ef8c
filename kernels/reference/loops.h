#pragma once

#include "milgrad/kernels/reference/bookkeeping.h"

namespace milgrad::reference {

// Every op as plain float64 loops: the definition that the fast back ends are held to.
struct Loops : Bookkeeping<double> {
  using Bookkeeping::execute;

  static void execute(const op::Fill& op);
  static void execute(const op::Copy& op);
  static void execute(const op::Elementwise& op);
  static void execute(const op::Reduce& op);
  static void execute(const op::Matmul& op);
  static void execute(const op::Drop& op);
  static void execute(const op::EpilogueGrad& op);
  static void execute(const op::Clip& op);
  static void execute(const op::Update& op);

  static void execute(const op::GatedAttention& op);
  static void execute(const op::GatedAttentionGrad& op);
  static void execute(const op::AttentionPool& op);
  static void execute(const op::AttentionPoolGrad& op);
  static void execute(const op::CoxLoss& op);

  static void execute(const op::Pixels& op);
  static void execute(const op::Conv& op);
  static void execute(const op::ConvInputGrad& op);
  static void execute(const op::ConvFilterGrad& op);
  static void execute(const op::MaxPool& op);
  static void execute(const op::MaxPoolGrad& op);
  static void execute(const op::MeanPool& op);
  static void execute(const op::BatchNorm& op);
  static void execute(const op::BatchNormGrad& op);

  static void execute(const op::LayerNorm& op);
  static void execute(const op::LayerNormGrad& op);
  static void execute(const op::Activate& op);
  static void execute(const op::ActivateGrad& op);
  static void execute(const op::SelfAttention& op);
  static void execute(const op::SelfAttentionGrad& op);

 private:
  static double& at(Buffer buffer, int64_t index) { return buffer.as<double>()[index]; }
  static double at_or_zero(Buffer buffer, int64_t index) { return buffer ? at(buffer, index) : 0; }
};

}  // namespace milgrad::reference
