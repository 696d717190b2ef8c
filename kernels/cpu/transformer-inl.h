// What a vision transformer needs besides products.
namespace milgrad::cpu::HWY_NAMESPACE {

void execute(const op::LayerNorm& op) {
  parallel_ranges(op.rows, op.width, [&](int64_t first, int64_t end) {
    const int64_t width = op.width;
    const float *gain = op.gain.as<float>(), *bias = op.bias.as<float>(), share = 1.0F / static_cast<float>(width);
    for (int64_t at = first * width; at < end * width; at += width) {
      float *x = op.x.as<float>() + at, *y = op.y.as<float>() + at;
      if (op.addend) add_scaled(1, op.addend.as<float>() + at, x, width);
      const float mean = sum_of(x, width) * share;
      for (int64_t j = 0; j < width; ++j) y[j] = x[j] - mean;
      const float inverse = 1 / std::sqrt(dot(y, y, width) * share + static_cast<float>(op.epsilon));
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) y[j] = y[j] * inverse * gain[j] + bias[j];
    }
  });
}

void execute(const op::Activate& op) {
  parallel_ranges(op.rows, 8 * op.width, [&](int64_t first, int64_t end) {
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

inline bool worth_packing(const op::SelfAttention& op) { return std::min(op.tokens, op.head_size) >= 32; }

// A thread takes a head. A block of its queries goes through both products while its scores are in cache.
template <class Format>
void multiply(Format /*format*/, const op::SelfAttention& op) {
  constexpr int64_t kQueries = 4 * kTileRows;
  const int64_t width = op.heads * op.head_size, pitch = math::round_up(op.tokens, kLanes);
  parallel_for(op.images * op.heads, [&](int64_t task) {
    const int64_t first = task / op.heads * op.tokens, column = task % op.heads * op.head_size;
    const Source queries{op.qkv.as<float>() + first * 3 * width + column, 3 * width};
    Packed<Format> keys{op.tokens, op.head_size, kPanelWidth}, values{op.head_size, op.tokens, kPanelWidth};
    float* packed = scratch(Slot::kRight, keys.size() + values.size());
    keys.fill({queries.data + width, 3 * width}, packed);
    values.fill({queries.data + 2 * width, 3 * width, true}, packed + keys.size());
    float* scores = scratch(Slot::kProducts, kQueries * pitch);
    for (int64_t row = 0; row < op.tokens; row += kQueries) {
      const int64_t rows = std::min(kQueries, op.tokens - row);
      for (int64_t i = 1; i <= rows; ++i) store(splat(-INFINITY), scores + i * pitch - kLanes);
      multiply_rows(queries.from(row, 0), rows, keys, 0, op.tokens, {scores, pitch});
      for (int64_t i = 0; i < rows; ++i)
        softmax_row(scores + i * pitch, pitch, 1 / std::sqrt(static_cast<float>(op.head_size)));
      multiply_rows({scores, pitch}, rows, values, 0, op.head_size,
                    {op.y.as<float>() + (first + row) * width + column, width});
    }
  });
}

}  // namespace milgrad::cpu::HWY_NAMESPACE
