// Ops that stream through memory once. Their loops call the formulas of math/ and are vectorised for each instruction
// set.
namespace milgrad::cpu::HWY_NAMESPACE {

void execute(const op::Fill& op) {
  parallel_ranges(op.count, 1, [&](int64_t first, int64_t end) {
    std::fill(op.out.as<float>() + first, op.out.as<float>() + end, op.value);
  });
}

void execute(const op::Copy& op) {
  parallel_ranges(op.rows * op.columns, 1, [&](int64_t first, int64_t end) {
    for (int64_t row = first / op.columns; first < end; ++row) {
      const int64_t column = first - row * op.columns, count = std::min(op.columns - column, end - first);
      const float* in = op.in.as<float>() + row * op.in_stride + column;
      float* out = op.out.as<float>() + row * op.out_stride + column;
      if (op.accumulate) {
        add_scaled(1, in, out, count);
      } else {
        std::copy_n(in, count, out);
      }
      first += count;
    }
  });
}

// A run of outputs along the last axis, along which each operand either advances or repeats.
HWY_INLINE void elementwise_run(const op::Elementwise& op, math::Formula formula, math::Part part, int64_t first,
                                int64_t count) {
  constexpr int kLast = math::Broadcast::kRank - 1;
  const auto constant = static_cast<float>(op.constant);
  const float* a = op.a.as<float>() + op.a_index(first);
  const float* b = op.b ? op.b.as<float>() + op.b_index(first) : &constant;
  const bool a_moves = op.a_index.stride[kLast] != 0, b_moves = op.b && op.b_index.stride[kLast] != 0;
  float* out = op.out.as<float>() + first;
  const float fixed_a = *a, fixed_b = *b;
  if (a_moves && b_moves) {
    for (int64_t j = 0; j < count; ++j) out[j] = math::evaluate(formula, part, a[j], b[j]);
  } else if (a_moves) {
    for (int64_t j = 0; j < count; ++j) out[j] = math::evaluate(formula, part, a[j], fixed_b);
  } else {
    for (int64_t j = 0; j < count; ++j) out[j] = math::evaluate(formula, part, fixed_a, b[b_moves ? j : 0]);
  }
  if (!op.gradient) return;
  const float* gradient = op.gradient.as<float>() + first;
#pragma omp simd
  for (int64_t j = 0; j < count; ++j) out[j] = math::chain(out[j], gradient[j]);
}

void execute(const op::Elementwise& op) {
  using math::Formula;
  const int64_t length = op.a_index.extent[math::Broadcast::kRank - 1];
  parallel_ranges(op.count, 1, [&](int64_t first, int64_t end) {
    for (int64_t count = 0; first < end; first += count) {
      count = std::min(length - first % length, end - first);
      switch (op.formula) {  // The common ones get loops of their own, with no switch inside.
        case Formula::kAdd: elementwise_run(op, Formula::kAdd, op.part, first, count); break;
        case Formula::kMultiply: elementwise_run(op, Formula::kMultiply, op.part, first, count); break;
        default: elementwise_run(op, op.formula, op.part, first, count);
      }
    }
  });
}

void execute(const op::Reduce& op) {
  parallel_ranges(op.outer, op.length * op.inner, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      const float* in = op.in.as<float>() + i * op.length * op.inner;
      float* out = op.out.as<float>() + i * op.inner;
      if (op.inner == 1 && op.reduction == math::Reduction::kSum) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t k = 0; k < op.length; ++k) sum += in[k];
        *out = sum;
        continue;
      }
      std::copy_n(in, op.inner, out);
      for (int64_t k = 1; k < op.length; ++k) {
        for (int64_t j = 0; j < op.inner; ++j) out[j] = math::reduce_step(op.reduction, out[j], in[k * op.inner + j]);
      }
    }
  });
}

HWY_INLINE void drop(const math::DropoutMask<float> mask, const float* in, float* out, int64_t first, int64_t end) {
  auto element = static_cast<uint32_t>(first);  // A 32-bit counter of its own keeps the vectors full.
#pragma omp simd linear(element)
  for (int64_t i = first; i < end; ++i) out[i] = in[i] * mask(element++);
}

void execute(const op::Drop& op) {
  parallel_ranges(op.count, 1, [&](int64_t first, int64_t end) {
    drop(op.dropout.mask<float>(), op.in.as<float>(), op.out.as<float>(), first, end);
  });
}

void execute(const op::EpilogueGrad& op) {
  const float* totals = sum_over_rows(op.rows, op.columns, [&](int64_t first, int64_t end, float* sums) {
    const auto scale = static_cast<float>(op.scale);
    const int64_t columns = op.columns;
    for (int64_t at = first * columns; at < end * columns; at += columns) {
      float* gradient = op.gradient.as<float>() + at;
      if (op.output) {
        const float* output = op.output.as<float>() + at;
#pragma omp simd
        for (int64_t j = 0; j < columns; ++j) gradient[j] *= output[j] > 0 ? scale : 0;
      }
      if (op.bias_gradient) add_scaled(1, gradient, sums, columns);
    }
  });
  if (op.bias_gradient) add_scaled(1, totals, op.bias_gradient.as<float>(), op.columns);
}

void execute(const op::Clip& op) {
  float* gradients = op.gradients.as<float>();
  const float squares = *sum_over_rows(op.count, 1, [&](int64_t first, int64_t end, float* sum) {
    *sum = dot(gradients + first, gradients + first, end - first);
  });
  const float factor = math::clip_factor<float>(squares, op.limit);
  if (factor == 1) return;
  parallel_ranges(op.count, 1, [=](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) gradients[i] *= factor;
  });
}

HWY_NOINLINE void update(const op::Update& op, const math::UpdateStep<float> step, int64_t first, int64_t end) {
  float *weights = op.weights.as<float>(), *gradients = op.gradients.as<float>();
  float *mean = op.first_moment.as<float>(), *square = op.second_moment.as<float>();
  if (op.rule.method != math::Method::kSgd) {
#pragma omp simd
    for (int64_t i = first; i < end; ++i) {
      weights[i] = step.adam(weights[i], gradients[i], mean[i], square[i]);
      gradients[i] = 0;
    }
  } else if (mean == nullptr) {
#pragma omp simd
    for (int64_t i = first; i < end; ++i) {
      float at_rest = 0;
      weights[i] = step.sgd(weights[i], gradients[i], at_rest);
      gradients[i] = 0;
    }
  } else {
#pragma omp simd
    for (int64_t i = first; i < end; ++i) {
      weights[i] = step.sgd(weights[i], gradients[i], mean[i]);
      gradients[i] = 0;
    }
  }
}

// A thread takes its share of every parameter. Those are the rows that it multiplied, and still has in its cache.
void execute(const op::Update& op) {
  constexpr int64_t kLeastShare = 2048;
  int32_t& clock = *op.clock.as<int32_t>();
  ++clock;
  const math::UpdateStep<float> step(op.rule, clock);
  const int64_t parts = std::min(available_threads(), math::ceil_div(op.count, kLeastShare));
  parallel_for(parts, [&](int64_t part) {
    int64_t start = 0;
    for (int64_t i = 0; start < op.count; ++i) {
      const int64_t size = op.ends[i] - start, share = math::round_up(math::ceil_div(size, parts), kCacheLineFloats);
      update(op, step, start + std::min(size, part * share), start + std::min(size, (part + 1) * share));
      start += size;
    }
  });
}

}  // namespace milgrad::cpu::HWY_NAMESPACE
