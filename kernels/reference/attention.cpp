#include "milgrad/kernels/reference/loops.h"

namespace milgrad::reference {

void Loops::execute(const op::GatedAttention& op) {
  const auto mask = op.dropout.mask<double>();
  for (int64_t i = 0; i < op.rows; ++i) {
    for (int64_t k = 0; k < op.branches; ++k) {
      double score = at(op.bias, k);
      for (int64_t j = 0; j < op.width; ++j) {
        const int64_t first = 2 * i * op.width + j;
        const auto gate = math::gate(at(op.gates, first), at(op.gates, first + op.width));
        score += at(op.weight, k * op.width + j) * gate.value * mask(i * op.width + j);
      }
      at(op.scores, i * op.branches + k) = score;
    }
  }
}

void Loops::execute(const op::GatedAttentionGrad& op) {
  const op::GatedAttention& f = op.forward;
  const auto mask = f.dropout.mask<double>();
  for (int64_t i = 0; i < f.rows; ++i) {
    for (int64_t j = 0; j < f.width; ++j) {
      const int64_t first = 2 * i * f.width + j;
      const auto gate = math::gate(at(f.gates, first), at(f.gates, first + f.width));
      double upstream = 0;
      for (int64_t k = 0; k < f.branches; ++k) {
        const double gradient = at(op.score_gradient, i * f.branches + k) * mask(i * f.width + j);
        upstream += gradient * at(f.weight, k * f.width + j);
        at(op.weight_gradient, k * f.width + j) += gradient * gate.value;
      }
      at(op.gate_gradient, first) = upstream * gate.slope_a;
      at(op.gate_gradient, first + f.width) = upstream * gate.slope_b;
    }
    for (int64_t k = 0; k < f.branches; ++k) at(op.bias_gradient, k) += at(op.score_gradient, i * f.branches + k);
  }
}

void Loops::execute(const op::AttentionPool& op) {
  for (int64_t out = 0; out < op.bags.count * op.branches; ++out) {
    const int64_t first = op.bags.first(out / op.branches), rows = op.bags.size(out / op.branches);
    const auto score = [&](int64_t i) { return at(op.scores, (first + i) * op.branches + out % op.branches); };
    math::PoolSums<double> sums{score(0), 0, 0};
    for (int64_t i = 0; i < rows; ++i) sums.shift = std::max(sums.shift, score(i));
    for (int64_t i = 0; i < rows; ++i) sums.add(sums.term(op.pooling, score(i)));
    op.sums.as<math::PoolSums<double>>()[out] = sums;
    double* pooled = &at(op.pooled, out * op.width);
    std::fill_n(pooled, op.width, 0);
    for (int64_t i = 0; i < rows; ++i) {
      const double weight = sums.weight(op.pooling, score(i));
      for (int64_t j = 0; j < op.width; ++j) pooled[j] += weight * at(op.values, (first + i) * op.width + j);
    }
  }
}

void Loops::execute(const op::AttentionPoolGrad& op) {
  const op::AttentionPool& f = op.forward;
  std::fill_n(op.value_gradient.as<double>(), f.bags.total_rows * f.width, 0);
  for (int64_t out = 0; out < f.bags.count * f.branches; ++out) {
    const int64_t bag = out / f.branches, k = out % f.branches;
    const auto& sums = f.sums.as<math::PoolSums<double>>()[out];
    for (int64_t i = f.bags.first(bag); i < f.bags.first(bag + 1); ++i) {
      const double score = at(f.scores, i * f.branches + k);
      const double weight = sums.weight(f.pooling, score);
      double own = 0, pooled = 0;
      for (int64_t j = 0; j < f.width; ++j) {
        const double gradient = at(op.pooled_gradient, out * f.width + j);
        own += gradient * at(f.values, i * f.width + j);
        pooled += gradient * at(f.pooled, out * f.width + j);
        at(op.value_gradient, i * f.width + j) += gradient * weight;
      }
      at(op.score_gradient, i * f.branches + k) = sums.score_gradient(f.pooling, score, own, pooled);
    }
  }
}

}  // namespace milgrad::reference
