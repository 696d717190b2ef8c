// What a transformer needs besides products.
namespace milgrad::cpu::HWY_NAMESPACE {

void execute(const op::LayerNorm& op) {
  parallel_ranges(op.rows, op.width, [&](int64_t first, int64_t end) {
    const int64_t width = op.width;
    const float *gain = op.gain.as<float>(), *bias = op.bias.as<float>(), share = 1.0F / static_cast<float>(width);
    for (int64_t at = first * width; at < end * width; at += width) {
      const float* x = op.x.as<float>() + at;
      float* y = op.y.as<float>() + at;
      if (op.addend) {
        const float* addend = op.addend.as<float>() + at;
        float* sum = op.sum.as<float>() + at;
#pragma omp simd
        for (int64_t j = 0; j < width; ++j) sum[j] = x[j] + addend[j];
        x = sum;
      }
      const float mean = sum_of(x, width) * share;
      for (int64_t j = 0; j < width; ++j) y[j] = x[j] - mean;
      const float inverse = 1 / std::sqrt(dot(y, y, width) * share + static_cast<float>(op.epsilon));
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) y[j] = y[j] * inverse * gain[j] + bias[j];
    }
  });
}

// Each row's statistics are measured again, while it is in cache.
void execute(const op::LayerNormGrad& op) {
  const op::LayerNorm& f = op.forward;
  const float* totals = sum_over_rows(f.rows, 2 * f.width, [&](int64_t first, int64_t end, float* sums) {
    const int64_t width = f.width;
    const float* gain = f.gain.as<float>();
    const float share = 1.0F / static_cast<float>(width);
    float* centred = scratch(Slot::kTile, width);
    for (int64_t at = first * width; at < end * width; at += width) {
      const float *x = f.x.as<float>() + at, *dy = op.y_gradient.as<float>() + at;
      float* dx = op.x_gradient.as<float>() + at;
      const float mean = sum_of(x, width) * share;
      for (int64_t j = 0; j < width; ++j) centred[j] = x[j] - mean;
      const float inverse = 1 / std::sqrt(dot(centred, centred, width) * share + static_cast<float>(f.epsilon));
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) {
        sums[j] += dy[j] * centred[j] * inverse;
        sums[width + j] += dy[j];
        dx[j] = dy[j] * gain[j];  // So far, the gradient of the standardised row.
      }
      const float mean_gradient = sum_of(dx, width) * share;
      const float mean_product = dot(dx, centred, width) * inverse * share;
      const math::Norm<float> norm{mean, inverse};
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) dx[j] = norm.input_gradient(x[j], dx[j], 1, mean_gradient, mean_product);
    }
  });
  add_scaled(1, totals, op.gain_gradient.as<float>(), f.width);
  add_scaled(1, totals + f.width, op.bias_gradient.as<float>(), f.width);
}

void execute(const op::Activate& op) {
  parallel_ranges(op.rows, kExpCost * op.width, [&](int64_t first, int64_t end) {
    const int64_t width = op.width;
    const float* x = op.x.as<float>();
    float* y = op.y.as<float>();
    if (op.kind == math::Nonlinearity::kGelu) {
#pragma omp simd
      for (int64_t i = first * width; i < end * width; ++i) y[i] = math::gelu(x[i]);
      return;
    }
    for (int64_t at = first * width; at < end * width; at += width) {
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) y[at + j] = math::swiglu(x[2 * at + j], x[2 * at + width + j]);
    }
  });
}

void execute(const op::ActivateGrad& op) {
  const op::Activate& f = op.forward;
  parallel_ranges(f.rows, kExpCost * f.width, [&](int64_t first, int64_t end) {
    const int64_t width = f.width;
    const float *x = f.x.as<float>(), *dy = op.y_gradient.as<float>();
    float* dx = op.x_gradient.as<float>();
    if (f.kind == math::Nonlinearity::kGelu) {
#pragma omp simd
      for (int64_t i = first * width; i < end * width; ++i) dx[i] = dy[i] * math::gelu_slope(x[i]);
      return;
    }
    for (int64_t at = first * width; at < end * width; at += width) {
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) {
        const float gate = x[2 * at + j], value = x[2 * at + width + j], gradient = dy[at + j];
        dx[2 * at + j] = gradient * math::swiglu_gate_slope(gate, value);
        dx[2 * at + width + j] = math::swiglu(gate, gradient);
      }
    }
  });
}

// Turns a row of products, padded with -∞ to whole vectors, into the softmax of `scale` times them.
HWY_INLINE void softmax_row(float* row, int64_t padded, float scale) {
  Floats tops = load(row);
  for (int64_t j = kLanes; j < padded; j += kLanes) tops = hn::Max(tops, load(row + j));
  const float top = hn::GetLane(hn::MaxOfLanes(kFloats, tops));
#pragma omp simd
  for (int64_t j = 0; j < padded; ++j) row[j] = math::exp((row[j] - top) * scale);
  const Floats inverse = splat(1 / sum_of(row, padded));
  for (int64_t j = 0; j < padded; j += kLanes) store(load(row + j) * inverse, row + j);
}

inline bool worth_packing(const op::SelfAttention& op) {
  constexpr int64_t kLeastPackedExtent = 32;
  return std::min(op.tokens, op.head_size) >= kLeastPackedExtent;
}

// A thread takes a head. A block of its queries goes through both products while its scores are in cache.
template <class Format>
void multiply(Format /*format*/, const op::SelfAttention& op) {
  constexpr int64_t kQueriesAtOnce = 4 * kTileRows;
  const int64_t width = op.heads * op.head_size, stride = math::kQkvParts * width;
  const int64_t pitch = math::round_up(op.tokens, kLanes);
  parallel_for(op.images * op.heads, [&](int64_t task) {
    const int64_t first = task / op.heads * op.tokens, column = task % op.heads * op.head_size;
    const Source queries{op.qkv.as<float>() + first * stride + column, stride};
    Packed<Format> keys{op.tokens, op.head_size, kPanelWidth}, values{op.head_size, op.tokens, kPanelWidth};
    float* packed = scratch(Slot::kRight, keys.size() + values.size());
    keys.fill({queries.data + math::kKeys * width, stride}, packed);
    values.fill({.data = queries.data + math::kValues * width, .stride = stride, .depth_major = true},
                packed + keys.size());
    float* scores = scratch(Slot::kProducts, kQueriesAtOnce * pitch);
    for (int64_t row = 0; row < op.tokens; row += kQueriesAtOnce) {
      const int64_t rows = std::min(kQueriesAtOnce, op.tokens - row);
      for (int64_t i = 1; i <= rows; ++i) store(splat(-INFINITY), scores + i * pitch - kLanes);
      multiply_rows(queries.from(row, 0), rows, keys, 0, op.tokens, {scores, pitch});
      for (int64_t i = 0; i < rows; ++i)
        softmax_row(scores + i * pitch, pitch, 1 / std::sqrt(static_cast<float>(op.head_size)));
      multiply_rows({scores, pitch}, rows, values, 0, op.head_size,
                    {op.y.as<float>() + (first + row) * width + column, width});
    }
  });
}

// For one query: turns its products with the keys into weights, and the weights' gradients into the products'.
HWY_INLINE void softmax_grad_row(float* products, float* gradients, int64_t tokens, float scale) {
  float top = products[0];
#pragma omp simd reduction(max : top)
  for (int64_t j = 0; j < tokens; ++j) top = math::max(top, products[j]);
#pragma omp simd
  for (int64_t j = 0; j < tokens; ++j) products[j] = math::exp((products[j] - top) * scale);
  const float inverse = 1 / sum_of(products, tokens);
  const float mean_gradient = dot(products, gradients, tokens) * inverse;
#pragma omp simd
  for (int64_t j = 0; j < tokens; ++j) {
    products[j] *= inverse;
    gradients[j] = products[j] * (gradients[j] - mean_gradient) * scale;
  }
}

// One head's matrices, each a dense [tokens, head size].
struct HeadMatrices {
  Buffer q, k, v, dy, dq, dk, dv;
};

// A block of queries gives its own rows of dq, and adds its share to all of dk and dv.
void attention_grad_block(const HeadMatrices& head, int64_t first, int64_t rows, int64_t tokens, int64_t size) {
  const Buffer q = head.q + first * size, dy = head.dy + first * size, dq = head.dq + first * size;
  const Buffer weights{scratch(Slot::kProducts, 2 * rows * tokens)}, gradients = weights + rows * tokens;
  const auto run = [](const op::Matmul& product) { multiply(Float32{}, product); };
  run({.a = q, .b = head.k, .c = weights, .m = rows, .n = tokens, .k = size, .transpose_b = true});
  run({.a = dy, .b = head.v, .c = gradients, .m = rows, .n = tokens, .k = size, .transpose_b = true});
  const float scale = 1 / std::sqrt(static_cast<float>(size));
  for (int64_t at = 0; at < rows * tokens; at += tokens) {
    softmax_grad_row(weights.as<float>() + at, gradients.as<float>() + at, tokens, scale);
  }
  run({.a = gradients, .b = head.k, .c = dq, .m = rows, .n = size, .k = tokens});
  const bool adds = first > 0;
  run({.a = gradients,
       .b = q,
       .c = head.dk,
       .m = tokens,
       .n = size,
       .k = rows,
       .transpose_a = true,
       .accumulate = adds});
  run({.a = weights,
       .b = dy,
       .c = head.dv,
       .m = tokens,
       .n = size,
       .k = rows,
       .transpose_a = true,
       .accumulate = adds});
}

// A thread takes a head, in float32 at any precision.
void execute(const op::SelfAttentionGrad& op) {
  constexpr int64_t kQueryBlock = 96, kMatrices = sizeof(HeadMatrices) / sizeof(Buffer);
  const op::SelfAttention& f = op.forward;
  const int64_t size = f.head_size, width = f.heads * size, qkv_stride = math::kQkvParts * width;
  parallel_for(f.images * f.heads, [&](int64_t task) {
    const int64_t first_token = task / f.heads * f.tokens, column = task % f.heads * size;
    const Buffer memory{scratch(Slot::kPatches, kMatrices * f.tokens * size)};
    const auto matrix = [&](int index) { return memory + index * f.tokens * size; };
    const HeadMatrices head{matrix(0), matrix(1), matrix(2), matrix(3), matrix(4), matrix(5), matrix(6)};
    const auto part = [&](Buffer qkv, math::QkvPart which) {
      return qkv + (first_token * qkv_stride + which * width + column);
    };
    execute(op::Copy{part(f.qkv, math::kQueries), head.q, f.tokens, size, qkv_stride, size});
    execute(op::Copy{part(f.qkv, math::kKeys), head.k, f.tokens, size, qkv_stride, size});
    execute(op::Copy{part(f.qkv, math::kValues), head.v, f.tokens, size, qkv_stride, size});
    execute(op::Copy{op.y_gradient + (first_token * width + column), head.dy, f.tokens, size, width, size});
    for (int64_t first = 0; first < f.tokens; first += kQueryBlock) {
      attention_grad_block(head, first, std::min(kQueryBlock, f.tokens - first), f.tokens, size);
    }
    execute(op::Copy{head.dq, part(op.qkv_gradient, math::kQueries), f.tokens, size, size, qkv_stride});
    execute(op::Copy{head.dk, part(op.qkv_gradient, math::kKeys), f.tokens, size, size, qkv_stride});
    execute(op::Copy{head.dv, part(op.qkv_gradient, math::kValues), f.tokens, size, size, qkv_stride});
  });
}

}  // namespace milgrad::cpu::HWY_NAMESPACE
