#pragma once

#include "milgrad/engine/fused_ops.h"

// The ops of a vision transformer. They are for inference, and have no gradients.
namespace milgrad {

using math::Nonlinearity;

// Adds `addend`, if there is one, to the real `stream` in place, and returns its normalised rows in the storage type.
// The residual stream thus keeps float32's range, and costs no pass of its own.
Tensor layer_norm(const Tensor& stream, const Tensor& addend, const Tensor& gain, const Tensor& bias, double epsilon);

// SwiGLU halves the width.
Tensor activate(const Tensor& x, Nonlinearity kind);

// From [images·tokens, 3·width], with each row's queries, keys and values side by side, to [images·tokens, width].
Tensor self_attention(const Tensor& qkv, int64_t images, int64_t heads);

}  // namespace milgrad
