#pragma once

#include "milgrad/engine/fused_ops.h"

// The ops of a transformer.
namespace milgrad {

using math::Nonlinearity;

// Normalises the rows of a matrix, and returns them in the storage type.
Tensor layer_norm(const Tensor& x, const Tensor& gain, const Tensor& bias, double epsilon);

struct NormalisedSum {
  Tensor sum;         // stream + addend, in the real type, so that a residual stream keeps float32's range.
  Tensor normalised;  // layer_norm(sum)
};
// Both in one pass. The addend is optional. Without gradients, a stream that is moved in may become the sum.
NormalisedSum add_and_layer_norm(Tensor stream, const Tensor& addend, const Tensor& gain, const Tensor& bias,
                                 double epsilon);

// SwiGLU halves the width.
Tensor activate(const Tensor& x, Nonlinearity kind);

// From [images·tokens, 3·width], with each row's queries, keys and values side by side, to [images·tokens, width].
Tensor self_attention(const Tensor& qkv, int64_t images, int64_t heads);

}  // namespace milgrad
