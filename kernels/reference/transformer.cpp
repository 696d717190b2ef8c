#include "milgrad/kernels/reference/loops.h"

namespace milgrad::reference {

void Loops::execute(const op::LayerNorm& op) {
  for (int64_t first = 0; first < op.rows * op.width; first += op.width) {
    double mean = 0, variance = 0;
    for (int64_t i = first; i < first + op.width; ++i) mean += (at(op.x, i) += at_or_zero(op.addend, i)) / op.width;
    for (int64_t i = first; i < first + op.width; ++i) variance += std::pow(at(op.x, i) - mean, 2) / op.width;
    for (int64_t j = 0; j < op.width; ++j) {
      at(op.y, first + j) =
          (at(op.x, first + j) - mean) / std::sqrt(variance + op.epsilon) * at(op.gain, j) + at(op.bias, j);
    }
  }
}

void Loops::execute(const op::Activate& op) {
  for (int64_t i = 0; i < op.rows * op.width; ++i) {
    const int64_t gate = i + i / op.width * op.width;
    at(op.y, i) = op.kind == math::Nonlinearity::kGelu ? math::gelu(at(op.x, i))
                                                       : math::swiglu(at(op.x, gate), at(op.x, gate + op.width));
  }
}

void Loops::execute(const op::SelfAttention& op) {
  const int64_t width = op.heads * op.head_size;
  std::vector<double> weights(op.tokens);
  for (int64_t query = 0; query < op.images * op.tokens; ++query) {
    for (int64_t column = 0; column < width; column += op.head_size) {
      const auto part = [&](int64_t token, int64_t which) { return &at(op.qkv, (token * 3 + which) * width + column); };
      const int64_t first = query / op.tokens * op.tokens;
      for (int64_t t = 0; t < op.tokens; ++t) {
        weights[t] = std::inner_product(part(query, 0), part(query, 0) + op.head_size, part(first + t, 1), 0.0) /
                     std::sqrt(op.head_size);
      }
      const double top = *std::ranges::max_element(weights);
      double total = 0;
      for (double& weight : weights) total += weight = std::exp(weight - top);
      double* out = &at(op.y, query * width + column);
      std::fill_n(out, op.head_size, 0);
      for (int64_t t = 0; t < op.tokens; ++t) {
        for (int64_t j = 0; j < op.head_size; ++j) out[j] += weights[t] / total * part(first + t, 2)[j];
      }
    }
  }
}

}  // namespace milgrad::reference
