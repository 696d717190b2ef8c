// The one matrix kernel. It serves dense layers, convolutions and Winograd, in both number formats.
namespace milgrad::cpu::HWY_NAMESPACE {

// The left operand as the kernel reads it: rows in strips of kStripWidth.
struct Left {
  const float* words;
  const float* scales;
  int64_t row_stride, word_stride, strip_stride, scale_strip_stride;
  // Optional, for each tile of rows: how many of its words are not zero in every row, and then which.
  const int32_t* live = nullptr;
  int64_t live_stride = 0;
  Source next{};  // Optional: the stored rows that this thread will take after these.

  static Left rows(const float* words, int64_t stride, const float* scales) {
    return {words, scales, stride, 1, kStripWidth * stride, kStripWidth};
  }
  static Left strips(const Panels& p) { return {p.word(0), p.scale(0), 1, kStripWidth, p.stride, p.stride}; }
};

// out = relu(product + addend + bias). The addend has the stride of `out`, and may be it.
struct Epilogue {
  float* out;
  int64_t stride;
  const float* addend = nullptr;
  const float* bias = nullptr;
  bool relu = false;

  Epilogue from(int64_t row, int64_t column) const {
    const int64_t offset = row * stride + column;
    return {out + offset, stride, addend != nullptr ? addend + offset : nullptr,
            bias != nullptr ? bias + column : nullptr, relu};
  }
  // For one of several blocks of the depth.
  Epilogue part(bool first, bool last) const {
    return {out, stride, first ? addend : out, last ? bias : nullptr, last && relu};
  }
};

#define MILGRAD_EACH(index, count) _Pragma("GCC unroll 8") for (int64_t index = 0; index < (count); ++index)  // NOLINT

template <class Format>
HWY_INLINE void finish_row(const Floats (&sums)[kTileVectors], const float* row_scale, const float* column_scales,
                           const Epilogue& e, int64_t offset, int64_t columns) {
  Floats v[kTileVectors];
  MILGRAD_EACH(j, kTileVectors) {
    v[j] = e.bias != nullptr ? load(e.bias + j * kLanes, columns - j * kLanes) : splat(0);
    if constexpr (Format::kScaled) {
      const Floats scale = hn::Mul(splat(*row_scale), load(column_scales + j * kLanes));
      v[j] = hn::MulAdd(hn::ConvertTo(kFloats, hn::BitCast(kInts, sums[j])), scale, v[j]);
    } else {
      v[j] = hn::Add(sums[j], v[j]);
    }
  }
  if (e.addend != nullptr) {
    MILGRAD_EACH(j, kTileVectors) v[j] = hn::Add(v[j], load(e.addend + offset + j * kLanes, columns - j * kLanes));
  }
  if (e.relu) MILGRAD_EACH(j, kTileVectors) v[j] = relu(v[j]);
  MILGRAD_EACH(j, kTileVectors) store(v[j], e.out + offset + j * kLanes, columns - j * kLanes);
}

// One tile: up to kTileRows rows by one panel. Meanwhile it fetches a cache line of `upcoming` for each word.
template <class Format, bool kSkipsZeros>
HWY_NOINLINE void multiply_tile(const Left& a, int64_t row, int64_t rows, const float* panel, int64_t words,
                                int64_t columns, const float* upcoming, const Epilogue& epilogue) {
  const Epilogue e = epilogue;  // A copy, so that stores can't be thought to change it.
  const float* left[kTileRows];
  const float* first = a.words + row / kStripWidth * a.strip_stride + row % kStripWidth * a.row_stride;
  Floats sums[kTileRows][kTileVectors];
  MILGRAD_EACH(r, kTileRows) {
    left[r] = first + (r < rows ? r : 0) * a.row_stride;
    MILGRAD_EACH(j, kTileVectors) sums[r][j] = splat(0);
    MILGRAD_EACH(line, (kPanelWidth + 15) / 16) {
      __builtin_prefetch(e.out + r * e.stride + line * 16, 1, 2);
      if (e.addend != nullptr) __builtin_prefetch(e.addend + r * e.stride + line * 16, 0, 2);
    }
  }
  const auto add_word = [&](const float* right, int64_t at) MILGRAD_INLINED {
    Floats b[kTileVectors];
    MILGRAD_EACH(j, kTileVectors) b[j] = load(right + j * kLanes);
    MILGRAD_EACH(r, kTileRows) {
      const Floats word = splat(left[r][at]);
      MILGRAD_EACH(j, kTileVectors) sums[r][j] = Format::multiply_add(word, b[j], sums[r][j]);
    }
    __builtin_prefetch(upcoming, 0, 2);
    upcoming += 16;
  };
  if constexpr (kSkipsZeros) {
    const int32_t* live = a.live + row / kTileRows * a.live_stride;
    MILGRAD_EACH(r, kTileRows) asm("" : "+r"(left[r]));  // Or GCC works the rows' addresses out anew for each word.
    for (const int32_t* end = live + *live; live++ != end;) add_word(panel + kPanelWidth + *live * kPanelWidth, *live);
  } else {
    const float* right = panel;
    const int64_t step = a.word_stride, end = words * step;
    int64_t at = 0;
    do add_word(right += kPanelWidth, at);
    while ((at += step) != end);
  }

  const float* scales = a.scales + row / kStripWidth * a.scale_strip_stride + row % kStripWidth;
  if (columns >= kPanelWidth) {
    MILGRAD_EACH(r, kTileRows) {
      if (r < rows) finish_row<Format>(sums[r], scales + r, panel, e, r * e.stride, kPanelWidth);
    }
    return;
  }
  Floats spilled[kTileRows][kTileVectors];  // Indexing `sums` by a variable would move it out of the registers.
  MILGRAD_EACH(r, kTileRows) MILGRAD_EACH(j, kTileVectors) spilled[r][j] = sums[r][j];
  const int64_t height = std::min(rows, kTileRows);
#pragma GCC unroll 1
  for (int64_t r = 0; r < height; ++r) {
    finish_row<Format>(spilled[r], scales + r, panel, e, r * e.stride, columns);
  }
}

// Rows [first_row, end_row) by the first `columns` lines of `b`. All rows pass over as many panels as stay in the
// second-level cache, while the first of them fetch the next ones. With the last panel, they fetch the next rows.
template <class Format>
void multiply_block(const Left& a, int64_t first_row, int64_t end_row, const Panels& b, int64_t columns,
                    const Epilogue& e) {
  const int64_t panels = math::ceil_div(columns, kPanelWidth);
  const int64_t group = std::clamp<int64_t>(32768 / b.stride, 1, panels);
  const auto multiply = a.live != nullptr ? multiply_tile<Format, !Format::kScaled> : multiply_tile<Format, false>;
  for (int64_t first = 0; first < panels; first += group) {
    for (int64_t row = first_row, pass = 0; row < end_row; row += kTileRows, ++pass) {
      for (int64_t p = first; p < std::min(first + group, panels); ++p) {
        const float* panel = b.data + p * b.stride;
        const float* upcoming = pass * 16 < kPanelWidth ? panel + group * b.stride + pass * 16 * b.words : panel;
        if (p + 1 == panels && a.next.data != nullptr) upcoming = a.next.from(row, 0).data;
        multiply(a, row, end_row - row, panel, b.words, columns - p * kPanelWidth, upcoming,
                 e.from(row - first_row, p * kPanelWidth));
      }
    }
  }
}

// Float32 rows are read where they are. After a ReLU, a channel is often zero in a whole tile of neighbouring pixels.
// Leaving it out changes no sum, unless the weights that it skips are not finite.
Left live_rows(Source a, int64_t rows, int64_t depth) {
  Left left = Left::rows(a.data, a.stride, a.data);
  left.live_stride = depth + kLanes + 1;
  auto* list = reinterpret_cast<int32_t*>(scratch(Slot::kLeft, math::ceil_div(rows, kTileRows) * left.live_stride));
  left.live = list;
  for (int64_t row = 0; row < rows; row += kTileRows, list += left.live_stride) {
    int64_t count = 0;
    const float* lines[kTileRows];
    MILGRAD_EACH(r, kTileRows) lines[r] = a.data + std::min(row + r, rows - 1) * a.stride;
    for (int64_t k = 0; k < depth; k += kLanes) {
      Floats any = splat(0);
      MILGRAD_EACH(r, kTileRows) any = hn::Or(any, load(lines[r] + k, depth - k));
      const auto live = hn::Ne(hn::BitCast(kInts, any), hn::Zero(kInts));
      hn::StoreU(picked_lanes(live) + hn::Set(kInts, k), kInts, list + 1 + count);
      count += hn::CountTrue(kInts, live);
    }
    *list = count;
  }
  return left;
}

template <class Format>
Left pack_rows(Source a, int64_t rows, int64_t depth) {
  if constexpr (!Format::kScaled) return live_rows(a, rows, depth);
  const int64_t stride = math::round_up(Format::words(depth), kLanes) |
                         kLanes;  // Odd in vectors, so that rows fall in different cache sets.
  float* words = scratch(Slot::kLeft, rows * (stride + 1));
  pack_lines<Format>(a, rows, depth, words, stride, words + rows * stride, 1);
  return Left::rows(words, stride, words + rows * stride);
}

constexpr int64_t kBlockRows = 96;

// Stored rows by the columns [first, end) of a packed operand, on the calling thread. `next` is fetched meanwhile.
template <class Format>
void multiply_rows(Source a, int64_t rows, const Packed<Format>& b, int64_t first, int64_t end, const Epilogue& e,
                   Source next = {}) {
  for (int64_t k = 0; k < b.blocks; ++k) {
    Panels panels = b.block(k);
    panels.data = panels.scale(first);
    Left left = pack_rows<Format>(a.from(0, k * b.block_depth), rows, b.depth_of(k));
    if (k + 1 == b.blocks) left.next = next;
    multiply_block<Format>(left, 0, rows, panels, end - first, e.part(k == 0, k + 1 == b.blocks));
  }
}

// Calls task(first row, end row, first column, end column) over a product. Columns are split only if rows are few.
template <class Task>
void parallel_blocks(int64_t m, int64_t n, int64_t k, const Task& task) {
  if (m * n * k < 1 << 18) return parallel_for(1, [&](int64_t) { task(0, m, 0, n); });
  const int64_t threads = available_threads(), panels = math::ceil_div(n, kPanelWidth);
  const int64_t groups = std::clamp<int64_t>(threads / math::ceil_div(m, 24), 1, panels);
  const int64_t tiles = math::ceil_div(m, kTileRows);
  const int64_t blocks =
      std::min(tiles, math::round_up(math::ceil_div(m, kBlockRows), math::ceil_div(threads, groups)));
  parallel_for(blocks * groups, [&](int64_t index) {
    const int64_t block = index / groups, group = index % groups;
    task(tiles * block / blocks * kTileRows, std::min(m, tiles * (block + 1) / blocks * kTileRows),
         panels * group / groups * kPanelWidth, std::min(n, panels * (group + 1) / groups * kPanelWidth));
  });
}

constexpr int64_t kFewRows = 200;

// With few rows, moving the right operand is much of the work. Each thread then takes columns, and uses every panel as
// soon as it has packed it. `finish` gets the block that a thread has done.
template <class Format, class Finish>
void multiply_few_rows(Source a, Source b, int64_t m, int64_t n, int64_t depth, const Epilogue& e,
                       const Finish& finish) {
  parallel_ranges(math::ceil_div(n, kPanelWidth), kPanelWidth * depth, [&](int64_t first, int64_t end) {
    const Left left = pack_rows<Format>(a, m, depth);
    const int64_t last = std::min(n, end * kPanelWidth), step = b.depth_major ? 256 : 64;
    Panels panels{nullptr, kPanelWidth, Format::words(depth)};
    panels.data = scratch(Slot::kRight, panels.size(step));
    for (int64_t column = first * kPanelWidth; column < last; column += step) {
      const int64_t columns = std::min(step, last - column);
      pack_panels<Format>(b.from(column, 0), 0, columns, depth, panels);
      multiply_block<Format>(left, 0, m, panels, columns, e.from(0, column));
    }
    finish(0, m, first * kPanelWidth, last);
  });
}

template <class Format>
void product(Source a, Source b, int64_t m, int64_t n, int64_t k, const Epilogue& epilogue,
             const math::Dropout& dropout = {}, op::WeightCache* cache = nullptr) {
  // A long depth, such as a weight gradient's, is packed a part at a time, which then stays in cache.
  const int64_t parts =
      cache != nullptr ? 1 : math::ceil_div(k, kMaxDepth * std::max<int64_t>(1, 1024 / (n + (a.depth_major ? m : 0))));
  const int64_t part_depth = math::round_up(math::ceil_div(k, parts), 32);
  for (int64_t start = 0; start < k; start += part_depth) {
    const int64_t depth = std::min(part_depth, k - start);
    const Epilogue e = epilogue.part(start == 0, start + depth == k);
    const auto drop_block = [&](int64_t row, int64_t end_row, int64_t column, int64_t end_column) {
      for (; dropout.rate > 0 && start + depth == k && row < end_row; ++row) {
        drop(dropout.mask<float>(), e.out, e.out, row * n + column, row * n + end_column);
      }
    };
    if (!a.depth_major && cache == nullptr && m <= kFewRows && depth <= kMaxDepth &&
        n >= 2 * kPanelWidth * available_threads()) {
      multiply_few_rows<Format>(a.from(0, start), b.from(0, start), m, n, depth, e, drop_block);
      continue;
    }
    Packed<Format> right{n, depth, kPanelWidth}, left{m, depth, kStripWidth};
    pack_weights(b.from(0, start), cache, right);
    if (a.depth_major) left.fill(a.from(0, start), scratch(Slot::kLeft, left.size()));
    parallel_blocks(m, n, depth, [&](int64_t row, int64_t end_row, int64_t column, int64_t end_column) {
      if (!a.depth_major)
        multiply_rows(a.from(row, start), end_row - row, right, column, end_column, e.from(row, column),
                      a.from(end_row, start));
      for (int64_t block = 0; a.depth_major && block < left.blocks; ++block) {
        Panels panels = right.block(block);
        panels.data = panels.scale(column);
        multiply_block<Format>(Left::strips(left.block(block)), row, end_row, panels, end_column - column,
                               e.from(row, column).part(block == 0, block + 1 == left.blocks));
      }
      drop_block(row, end_row, column, end_column);
    });
  }
}

// Thin products are bound by memory, so 16-bit arithmetic would only cost accuracy. Frozen weights have one form.
inline bool worth_packing(const op::Matmul& op) {
  return std::min(op.n, op.k) >= 32 && (op.m >= 32 || op.cache != nullptr);
}

// A classifier's few outputs would leave most of a panel empty, in the forward pass and in both gradients.
bool multiply_thin(const op::Matmul& op) {
  constexpr int64_t kThin = 8;
  const float *a = op.a.as<float>(), *b = op.b.as<float>();
  float* c = op.c.as<float>();
  if (op.relu || op.dropout.rate > 0) return false;
  if (op.n <= kThin && !op.transpose_a && op.transpose_b) {
    parallel_ranges(op.m, op.n * op.k, [&](int64_t first, int64_t end) {
      for (int64_t i = first * op.n; i < end * op.n; ++i) {
        c[i] = dot(a + i / op.n * op.k, b + i % op.n * op.k, op.k) + (op.accumulate ? c[i] : 0) +
               (op.bias ? op.bias.as<float>()[i % op.n] : 0);
      }
    });
    return true;
  }
  if (op.m <= kThin && op.transpose_a && !op.transpose_b && !op.bias) {
    const float* totals = sum_over_rows(op.k, op.m * op.n, [&](int64_t first, int64_t end, float* sums) {
      for (int64_t i = first * op.m; i < end * op.m; ++i)
        add_scaled(a[i], b + i / op.m * op.n, sums + i % op.m * op.n, op.n);
    });
    op.accumulate ? add_scaled(1, totals, c, op.m * op.n) : void(std::copy_n(totals, op.m * op.n, c));
    return true;
  }
  return false;
}

template <class Format>
void multiply(Format /*format*/, const op::Matmul& op) {
  if (multiply_thin(op)) return;
  const Source a{op.a.as<float>(), op.transpose_a ? op.m : op.k, op.transpose_a};
  const Source b{op.b.as<float>(), op.transpose_b ? op.k : op.n, !op.transpose_b};
  auto* c = op.c.as<float>();
  product<Format>(a, b, op.m, op.n, op.k, {c, op.n, op.accumulate ? c : nullptr, op.bias.as<float>(), op.relu},
                  op.dropout, op.cache);
}

}  // namespace milgrad::cpu::HWY_NAMESPACE
