// Gated attention and attention pooling. Each reads a tile's row from memory once, and works on it in cache.
namespace milgrad::cpu::HWY_NAMESPACE {

void execute(const op::GatedAttention& op) {
  parallel_ranges(op.rows, kExpCost * op.width, [&](int64_t first, int64_t end) {
    const auto mask = op.dropout.mask<float>();
    const int width = op.width;
    float* gated = scratch(Slot::kTile, width);
    for (int64_t i = first; i < end; ++i) {
      const float* row = op.gates.as<float>() + 2 * i * width;
      const uint32_t start = i * width;
#pragma omp simd
      for (int j = 0; j < width; ++j) gated[j] = math::gate(row[j], row[width + j]).value * mask(start + j);
      for (int64_t k = 0; k < op.branches; ++k) {
        op.scores.as<float>()[i * op.branches + k] =
            dot(gated, op.weight.as<float>() + k * width, width) + op.bias.as<float>()[k];
      }
    }
  });
}

// The gates are computed again, which is quicker than storing and reading them.
void execute(const op::GatedAttentionGrad& op) {
  const op::GatedAttention& f = op.forward;
  const int64_t weights = f.branches * f.width;
  const float* totals = sum_over_rows(f.rows, weights + f.branches, [&](int64_t first, int64_t end, float* sums) {
    const auto mask = f.dropout.mask<float>();
    const int width = f.width;
    float* gated = scratch(Slot::kTile, 2 * width);
    float* upstream = gated + width;
    for (int64_t i = first; i < end; ++i) {
      const float* row = f.gates.as<float>() + 2 * i * width;
      const float* score_gradient = op.score_gradient.as<float>() + i * f.branches;
      float* out = op.gate_gradient.as<float>() + 2 * i * width;
      std::fill_n(upstream, width, 0.0F);
      for (int64_t k = 0; k < f.branches; ++k)
        add_scaled(score_gradient[k], f.weight.as<float>() + k * width, upstream, width);
      const uint32_t start = i * width;
#pragma omp simd
      for (int j = 0; j < width; ++j) {
        // The three calls compile to one. A Gate in a variable would stop GCC from vectorising the loop.
        const float a = row[j], b = row[width + j], kept = mask(start + j), gradient = upstream[j] * kept;
        gated[j] = math::gate(a, b).value * kept;
        out[j] = math::gate(a, b).slope_a * gradient;
        out[width + j] = math::gate(a, b).slope_b * gradient;
      }
      for (int64_t k = 0; k < f.branches; ++k) {
        add_scaled(score_gradient[k], gated, sums + k * width, width);
        sums[weights + k] += score_gradient[k];
      }
    }
  });
  add_scaled(1, totals, op.weight_gradient.as<float>(), weights);
  add_scaled(1, totals + weights, op.bias_gradient.as<float>(), f.branches);
}

void execute(const op::AttentionPool& op) {
  const int64_t branches = op.branches, outputs = branches * op.width;
  for (int64_t bag = 0; bag < op.bags.count; ++bag) {
    const int64_t rows = op.bags.size(bag);
    const float* scores = op.scores.as<float>() + op.bags.first(bag) * branches;
    const float* values = op.values.as<float>() + op.bags.first(bag) * op.width;
    auto* norms = op.sums.as<math::PoolSums<float>>() + bag * branches;
    for (int64_t k = 0; k < branches; ++k) {
      float top = scores[k];
      for (int64_t i = 0; i < rows; ++i) top = math::max(top, scores[i * branches + k]);
      norms[k].shift = top;
    }
    const float* totals = sum_over_rows(rows, outputs + 2 * branches, [&](int64_t first, int64_t end, float* sums) {
      for (int64_t i = first; i < end; ++i) {
        for (int64_t k = 0; k < branches; ++k) {
          const float term = norms[k].term(op.pooling, scores[i * branches + k]);
          add_scaled(term, values + i * op.width, sums + k * op.width, op.width);
          sums[outputs + 2 * k] += term;
          sums[outputs + 2 * k + 1] += std::abs(term);
        }
      }
    });
    float* pooled = op.pooled.as<float>() + bag * outputs;
    std::fill_n(pooled, outputs, 0.0F);
    for (int64_t k = 0; k < branches; ++k) {
      norms[k].total = totals[outputs + 2 * k];
      norms[k].magnitude = totals[outputs + 2 * k + 1];
      add_scaled(1 / norms[k].divisor(), totals + k * op.width, pooled + k * op.width, op.width);
    }
  }
}

void execute(const op::AttentionPoolGrad& op) {
  const op::AttentionPool& f = op.forward;
  const float* gradients = op.pooled_gradient.as<float>();
  float* pooled_dots = scratch(Slot::kPartials, f.bags.count * f.branches);
  for (int64_t out = 0; out < f.bags.count * f.branches; ++out) {
    pooled_dots[out] = dot(gradients + out * f.width, f.pooled.as<float>() + out * f.width, f.width);
  }
  parallel_ranges(f.bags.total_rows, 2 * f.width, [&](int64_t first, int64_t end) {
    const int64_t width = f.width;
    int64_t bag = 0;
    for (int64_t i = first; i < end; ++i) {
      while (i >= f.bags.first(bag + 1)) ++bag;
      float* value_gradient = op.value_gradient.as<float>() + i * width;
      for (int64_t k = 0; k < f.branches; ++k) {
        const int64_t out = bag * f.branches + k;
        const auto& norm = f.sums.as<math::PoolSums<float>>()[out];
        const float score = f.scores.as<float>()[i * f.branches + k], weight = norm.weight(f.pooling, score);
        const float* gradient = gradients + out * width;
        const float own = dot(gradient, f.values.as<float>() + i * width, width);
        op.score_gradient.as<float>()[i * f.branches + k] =
            norm.score_gradient(f.pooling, score, own, pooled_dots[out]);
        if (k == 0) {
          for (int64_t j = 0; j < width; ++j) value_gradient[j] = weight * gradient[j];
        } else {
          add_scaled(weight, gradient, value_gradient, width);
        }
      }
    }
  });
}

}  // namespace milgrad::cpu::HWY_NAMESPACE
