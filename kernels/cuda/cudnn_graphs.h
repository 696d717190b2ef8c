#pragma once

#include "milgrad/kernels/cuda/cudnn_plans.h"
#include "milgrad/kernels/cuda/kernel_backend.h"

// Our ops in the terms of cuDNN's graph API.
namespace milgrad::cuda {

Graph conv_graph(const ConvCall& call);
Graph attention_graph(const op::SelfAttention& op);

}  // namespace milgrad::cuda
