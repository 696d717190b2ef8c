#pragma once

#include "milgrad/engine/op_cases.h"

// A ladder is one computation written several times, from naive to tuned, in float32. Its top rung calls the shipped
// kernel, and so can also run on the reference.
namespace milgrad::ladders {

using Tensors = std::vector<Tensor>;

struct Rung {
  const char* name;
  std::function<Tensors(const Tensors&)> run;
};

struct Ladder {
  std::string name;
  std::vector<CaseInput> inputs;
  double flops, bytes;  // Of the direct method, with each operand moved once.
  std::vector<Rung> rungs;

  Tensors make_inputs(const Device& device) const;
  // Each rung's largest distance from the reference. Fails if one is beyond rounding, or NaN.
  std::vector<double> check(const Device& device) const;
};

// "name, 100×256". It spares the CUDA rungs fmt, which nvcc fails to compile.
std::string sized(const char* name, const Shape& sizes);

inline float* floats(const Tensor& tensor) { return tensor.buffer().as<float>(); }
inline Tensor empty_beside(const Tensor& other, Shape shape) {
  return Tensor::empty(other.device(), std::move(shape), other.type());
}

Ladder matmul_ladder(int64_t m, int64_t n, int64_t k);  // m is a multiple of 6, and n of 16.
Ladder conv_ladder(int64_t side, int64_t channels);     // The side is even.

Ladder gated_attention_ladder(int64_t rows, int64_t width);
Ladder softmax_pool_ladder(int64_t rows, int64_t width);  // The width is a multiple of 4.
Ladder smooth_svm_ladder(int64_t rows);
Ladder nt_xent_ladder(int64_t rows, int64_t width);  // The rows are even.

}  // namespace milgrad::ladders
