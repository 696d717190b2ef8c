// The CPU's one matrix kernel. It serves dense layers, convolutions and Winograd, in float32 and in int16.
//
// The file goes from the inside out, in the terms of pack-inl.h:
//   multiply_tile    kTileRows rows by one panel of columns, with every sum in a register
//   multiply_block   many such tiles, in an order that keeps the panels in cache
//   multiply_rows    packs some rows, and multiplies them by each block of the depth
//   product          packs the right operand, and shares the rows among the threads
//   multiply         the op
namespace milgrad::cpu::HWY_NAMESPACE {

// Both ask for a cache line to be brought into the second-level cache.
HWY_INLINE void prefetch_to_read(const float* address) { __builtin_prefetch(address, /*rw=*/0, /*locality=*/2); }
HWY_INLINE void prefetch_to_write(const float* address) { __builtin_prefetch(address, /*rw=*/1, /*locality=*/2); }

// A word is "live" in a tile of rows unless it is zero in all of them.
struct LiveWords {
  const int32_t* list;  // Their number, and then their indices.

  const int32_t* begin() const { return list + 1; }
  const int32_t* end() const { return list + 1 + list[0]; }
};

// The left operand as the kernel reads it: rows in strips of kStripWidth.
struct Left {
  const float* words;
  const float* scales;
  int64_t row_stride;
  int64_t word_stride;
  int64_t strip_stride;
  int64_t scale_strip_stride;
  const int32_t* live = nullptr;  // Optional: a list of LiveWords for each tile of rows.
  int64_t live_stride = 0;
  Source next{};  // Optional: the stored rows that this thread will take after these.

  // Rows that lie one after another.
  static Left rows(const float* words, int64_t stride, const float* scales) {
    return {.words = words,
            .scales = scales,
            .row_stride = stride,
            .word_stride = 1,
            .strip_stride = kStripWidth * stride,
            .scale_strip_stride = kStripWidth};
  }

  // Rows that were packed side by side.
  static Left strips(const Panels& packed) {
    return {.words = packed.word(0),
            .scales = packed.scale(0),
            .row_stride = 1,
            .word_stride = kStripWidth,
            .strip_stride = packed.stride,
            .scale_strip_stride = packed.stride};
  }

  const float* words_of(int64_t row) const {
    return words + row / kStripWidth * strip_stride + row % kStripWidth * row_stride;
  }
  const float* scale_of(int64_t row) const {
    return scales + row / kStripWidth * scale_strip_stride + row % kStripWidth;
  }
  LiveWords live_words_of(int64_t row) const { return {live + row / kTileRows * live_stride}; }
};

// What becomes of the sums: out = relu(product + addend + bias). The addend has the stride of `out`, and may be `out`.
struct Epilogue {
  float* out;
  int64_t stride;
  const float* addend = nullptr;
  const float* bias = nullptr;
  bool relu = false;

  // For the part of the output that starts at this row and column.
  Epilogue from(int64_t row, int64_t column) const {
    const int64_t offset = row * stride + column;
    return {.out = out + offset,
            .stride = stride,
            .addend = addend != nullptr ? addend + offset : nullptr,
            .bias = bias != nullptr ? bias + column : nullptr,
            .relu = relu};
  }

  // For one of several blocks of the depth. Each adds to the one before, and the last applies the bias and the ReLU.
  Epilogue for_block(int64_t block, int64_t blocks) const {
    const bool first = block == 0;
    const bool last = block + 1 == blocks;
    return {.out = out,
            .stride = stride,
            .addend = first ? addend : out,
            .bias = last ? bias : nullptr,
            .relu = last && relu};
  }
};

// A loop from 0 to `count` that is unrolled in full, so that the arrays that it indexes can live in registers.
#define MILGRAD_EACH(index, count) _Pragma("GCC unroll 8") for (int64_t index = 0; index < (count); ++index)  // NOLINT

// Takes one row of a tile's sums through the epilogue, and stores its first `columns` values at `offset`.
template <class Format>
HWY_INLINE void finish_row(const Floats (&sums)[kTileVectors], const float* row_scale, const float* column_scales,
                           const Epilogue& epilogue, int64_t offset, int64_t columns) {
  Floats values[kTileVectors];
  MILGRAD_EACH(j, kTileVectors) {
    const Floats bias = epilogue.bias != nullptr ? load(epilogue.bias + j * kLanes, columns - j * kLanes) : splat(0);
    if constexpr (Format::kScaled) {
      const Floats scale = hn::Mul(splat(*row_scale), load(column_scales + j * kLanes));
      const Ints integer_sums = hn::BitCast(kInts, sums[j]);
      values[j] = hn::MulAdd(hn::ConvertTo(kFloats, integer_sums), scale, bias);
    } else {
      values[j] = hn::Add(sums[j], bias);
    }
  }
  if (epilogue.addend != nullptr) {
    MILGRAD_EACH(j, kTileVectors) {
      values[j] = hn::Add(values[j], load(epilogue.addend + offset + j * kLanes, columns - j * kLanes));
    }
  }
  if (epilogue.relu) {
    MILGRAD_EACH(j, kTileVectors) values[j] = relu(values[j]);
  }
  MILGRAD_EACH(j, kTileVectors) store(values[j], epilogue.out + offset + j * kLanes, columns - j * kLanes);
}

enum class Visit { kEveryWord, kLiveWords };

// One tile: up to kTileRows rows, from `row` on, by one panel. For each word of the depth it loads kTileVectors vectors
// of the panel and one word of each row, and makes kTileRows × kTileVectors multiply-adds of them. Meanwhile it
// fetches one cache line of `upcoming` a word.
template <class Format, Visit kVisit>
HWY_NOINLINE void multiply_tile(const Left& a, int64_t row, int64_t rows, const float* panel, int64_t words,
                                int64_t columns, const float* upcoming, const Epilogue& shared_epilogue) {
  constexpr int64_t kCacheLinesARow = (kPanelWidth + kCacheLineFloats - 1) / kCacheLineFloats;
  const Epilogue epilogue = shared_epilogue;  // The compiler knows that no store can change a local copy.
  const float* first_row = a.words_of(row);
  const float* left[kTileRows];
  Floats sums[kTileRows][kTileVectors];
  MILGRAD_EACH(r, kTileRows) {
    // A short tile repeats its first row in place of the missing ones, and drops their sums.
    left[r] = first_row + (r < rows ? r : 0) * a.row_stride;
    MILGRAD_EACH(j, kTileVectors) sums[r][j] = splat(0);
    MILGRAD_EACH(line, kCacheLinesARow) {
      prefetch_to_write(epilogue.out + r * epilogue.stride + line * kCacheLineFloats);
      if (epilogue.addend != nullptr) prefetch_to_read(epilogue.addend + r * epilogue.stride + line * kCacheLineFloats);
    }
  }

  const auto add_word = [&](const float* right, int64_t left_offset) MILGRAD_INLINED {
    Floats right_words[kTileVectors];
    MILGRAD_EACH(j, kTileVectors) right_words[j] = load(right + j * kLanes);
    MILGRAD_EACH(r, kTileRows) {
      const Floats left_word = splat(left[r][left_offset]);
      MILGRAD_EACH(j, kTileVectors) sums[r][j] = Format::multiply_add(left_word, right_words[j], sums[r][j]);
    }
    prefetch_to_read(upcoming);
    upcoming += kCacheLineFloats;
  };
  const float* column_scales = panel;
  const float* right = panel + kPanelWidth;
  if constexpr (kVisit == Visit::kLiveWords) {
    // The empty asm pins each row's address in a register. Without it, GCC works them out anew for each word.
    MILGRAD_EACH(r, kTileRows) asm("" : "+r"(left[r]));
    for (const int32_t word : a.live_words_of(row)) add_word(right + word * kPanelWidth, word);
  } else {
    const int64_t step = a.word_stride;
    const int64_t end = words * step;
    int64_t left_offset = 0;
    do {  // There is at least one word.
      add_word(right, left_offset);
      right += kPanelWidth;
      left_offset += step;
    } while (left_offset != end);
  }

  const float* row_scales = a.scale_of(row);
  if (columns >= kPanelWidth) {
    MILGRAD_EACH(r, kTileRows) {
      if (r >= rows) continue;
      finish_row<Format>(sums[r], row_scales + r, column_scales, epilogue, r * epilogue.stride, kPanelWidth);
    }
    return;
  }
  // The last panel of a product may be narrow. That is rare, so its rows share one copy of the code. They are read from
  // a copy, since indexing `sums` by a variable would move it out of the registers.
  Floats spilled[kTileRows][kTileVectors];
  MILGRAD_EACH(r, kTileRows) { MILGRAD_EACH(j, kTileVectors) spilled[r][j] = sums[r][j]; }
  const int64_t height = std::min(rows, kTileRows);
#pragma GCC unroll 1
  for (int64_t r = 0; r < height; ++r) {
    finish_row<Format>(spilled[r], row_scales + r, column_scales, epilogue, r * epilogue.stride, columns);
  }
}

// Rows [first_row, end_row) by the first `columns` lines of `b`. Panels are taken in groups that fit in the
// second-level cache, and every tile of rows makes one pass over a group.
template <class Format>
void multiply_block(const Left& a, int64_t first_row, int64_t end_row, const Panels& b, int64_t columns,
                    const Epilogue& epilogue) {
  constexpr int64_t kGroupFloats = 32768;                                                  // 128 KiB
  constexpr Visit kSparseVisit = Format::kScaled ? Visit::kEveryWord : Visit::kLiveWords;  // Int16 has no such lists.
  const int64_t panels = math::ceil_div(columns, kPanelWidth);
  const int64_t group = std::clamp<int64_t>(kGroupFloats / b.stride, 1, panels);
  const auto kernel =
      a.live != nullptr ? multiply_tile<Format, kSparseVisit> : multiply_tile<Format, Visit::kEveryWord>;
  for (int64_t first_panel = 0; first_panel < panels; first_panel += group) {
    const int64_t end_panel = std::min(first_panel + group, panels);
    int64_t pass = 0;
    for (int64_t row = first_row; row < end_row; row += kTileRows) {
      for (int64_t index = first_panel; index < end_panel; ++index) {
        const float* panel = b.data + index * b.stride;
        // The first passes each fetch a part of the next group's panel, until it is all there. With the last panel
        // they fetch the next rows. Otherwise the tile is pointed at its own panel, which costs nothing.
        const float* upcoming = panel;
        if (pass * kCacheLineFloats < kPanelWidth) upcoming += group * b.stride + pass * kCacheLineFloats * b.words;
        if (index + 1 == panels && a.next.data != nullptr) upcoming = a.next.from(row, 0).data;
        const int64_t column = index * kPanelWidth;
        kernel(a, row, end_row - row, panel, b.words, columns - column, upcoming,
               epilogue.from(row - first_row, column));
      }
      ++pass;
    }
  }
}

// Float32 rows need no packing, so this only lists their live words. After a ReLU, a channel is often zero in a whole
// tile of neighbouring pixels. Leaving it out changes no sum, unless the weights that it would meet are not finite.
Left live_rows(Source a, int64_t rows, int64_t depth) {
  Left left = Left::rows(a.data, a.stride, /*scales=*/a.data);  // Float32 never reads its scales.
  left.live_stride = 1 + depth + kLanes;                        // The count, the indices, and room to store a vector.
  const int64_t tiles = math::ceil_div(rows, kTileRows);
  auto* list = reinterpret_cast<int32_t*>(scratch(Slot::kLeft, tiles * left.live_stride));
  left.live = list;
  for (int64_t row = 0; row < rows; row += kTileRows) {
    const float* lines[kTileRows];
    MILGRAD_EACH(r, kTileRows) lines[r] = a.data + std::min(row + r, rows - 1) * a.stride;
    int64_t count = 0;
    for (int64_t k = 0; k < depth; k += kLanes) {
      Floats any_bits = splat(0);
      MILGRAD_EACH(r, kTileRows) any_bits = hn::Or(any_bits, load(lines[r] + k, depth - k));
      const auto is_live = hn::Ne(hn::BitCast(kInts, any_bits), hn::Zero(kInts));
      hn::StoreU(picked_lanes(is_live) + hn::Set(kInts, k), kInts, list + 1 + count);
      count += hn::CountTrue(kInts, is_live);
    }
    list[0] = count;
    list += left.live_stride;
  }
  return left;
}

template <class Format>
Left pack_rows(Source a, int64_t rows, int64_t depth) {
  if constexpr (!Format::kScaled) return live_rows(a, rows, depth);
  const int64_t stride = in_odd_vectors(math::round_up(Format::words(depth), kLanes));
  float* words = scratch(Slot::kLeft, rows * (stride + 1));
  float* scales = words + rows * stride;
  pack_lines<Format>(a, rows, depth, words, stride, scales, /*scale_stride=*/1);
  return Left::rows(words, stride, scales);
}

// Stored rows by the columns [first, end) of a packed operand, on the calling thread. `next` is fetched meanwhile.
template <class Format>
void multiply_rows(Source a, int64_t rows, const Packed<Format>& b, int64_t first, int64_t end,
                   const Epilogue& epilogue, Source next = {}) {
  for (int64_t block = 0; block < b.blocks; ++block) {
    const Panels panels = b.block(block).from(first);
    Left left = pack_rows<Format>(a.from(0, block * b.block_depth), rows, b.depth_of(block));
    if (block + 1 == b.blocks) left.next = next;
    multiply_block<Format>(left, 0, rows, panels, end - first, epilogue.for_block(block, b.blocks));
  }
}

// The part of a product's output that one task computes.
struct OutputBlock {
  int64_t row, end_row;
  int64_t column, end_column;

  int64_t rows() const { return end_row - row; }
  int64_t columns() const { return end_column - column; }
};

// The same for a left operand that was packed whole.
template <class Format>
void multiply_strips(const Packed<Format>& a, const Packed<Format>& b, const OutputBlock& part,
                     const Epilogue& epilogue) {
  for (int64_t block = 0; block < a.blocks; ++block) {
    multiply_block<Format>(Left::strips(a.block(block)), part.row, part.end_row, b.block(block).from(part.column),
                           part.columns(), epilogue.for_block(block, a.blocks));
  }
}

// Calls task(block) in parallel over the output of a product. The rows are split, and the columns too if there are
// too few rows for all the threads.
template <class Task>
void parallel_blocks(int64_t m, int64_t n, int64_t k, const Task& task) {
  constexpr int64_t kLeastSharedWork = 1 << 18;  // In multiply-adds.
  constexpr int64_t kLeastRowsAThread = 24;
  constexpr int64_t kMostRowsABlock = 96;
  if (m * n * k < kLeastSharedWork) {
    parallel_for(1, [&](int64_t) { task(OutputBlock{.row = 0, .end_row = m, .column = 0, .end_column = n}); });
    return;
  }
  const int64_t threads = available_threads();
  const int64_t tiles = math::ceil_div(m, kTileRows);
  const int64_t panels = math::ceil_div(n, kPanelWidth);
  const int64_t across = std::clamp<int64_t>(threads / math::ceil_div(m, kLeastRowsAThread), 1, panels);
  const int64_t threads_down = math::ceil_div(threads, across);
  const int64_t down = std::min(tiles, math::round_up(math::ceil_div(m, kMostRowsABlock), threads_down));
  parallel_for(down * across, [&](int64_t index) {
    const int64_t i = index / across;
    const int64_t j = index % across;
    task(OutputBlock{.row = tiles * i / down * kTileRows,
                     .end_row = std::min(m, tiles * (i + 1) / down * kTileRows),
                     .column = panels * j / across * kPanelWidth,
                     .end_column = std::min(n, panels * (j + 1) / across * kPanelWidth)});
  });
}

// With few rows, moving the right operand is much of the work. Each thread then takes columns, and uses every panel as
// soon as it has packed it. `finish` gets the block that a thread has done.
template <class Format, class Finish>
void multiply_few_rows(Source a, Source b, int64_t m, int64_t n, int64_t depth, const Epilogue& epilogue,
                       const Finish& finish) {
  constexpr int64_t kColumnsAtOnce = 64;
  constexpr int64_t kDepthMajorColumnsAtOnce = 256;  // These lie side by side, and longer runs of memory read faster.
  parallel_ranges(math::ceil_div(n, kPanelWidth), kPanelWidth * depth, [&](int64_t first_panel, int64_t end_panel) {
    const OutputBlock part{.row = 0,
                           .end_row = m,
                           .column = first_panel * kPanelWidth,
                           .end_column = std::min(n, end_panel * kPanelWidth)};
    const Left left = pack_rows<Format>(a, m, depth);
    const int64_t step = b.depth_major ? kDepthMajorColumnsAtOnce : kColumnsAtOnce;
    Panels panels{.width = kPanelWidth, .words = Format::words(depth)};
    panels.data = scratch(Slot::kRight, panels.size(step));
    for (int64_t column = part.column; column < part.end_column; column += step) {
      const int64_t columns = std::min(step, part.end_column - column);
      pack_panels<Format>(b.from(column, 0), 0, columns, depth, panels);
      multiply_block<Format>(left, 0, m, panels, columns, epilogue.from(0, column));
    }
    finish(part);
  });
}

// A long depth, such as a weight gradient's, is packed a part at a time, so that the packed part stays in cache.
inline int64_t depth_parts(int64_t depth, int64_t packed_lines) {
  constexpr int64_t kCachedLines = 1024;  // Of kMaxDepth values each.
  const int64_t blocks_a_part = std::max<int64_t>(1, kCachedLines / packed_lines);
  return math::ceil_div(depth, kMaxDepth * blocks_a_part);
}

// [m, k] by [k, n], through the epilogue and then dropout. With a `cache`, `b` is frozen and is packed only once.
template <class Format>
void product(Source a, Source b, int64_t m, int64_t n, int64_t k, const Epilogue& epilogue,
             const math::Dropout& dropout = {}, op::WeightCache* cache = nullptr) {
  constexpr int64_t kFewRows = 200;
  const int64_t packed_lines = a.depth_major ? n + m : n;
  const int64_t parts = cache != nullptr ? 1 : depth_parts(k, packed_lines);
  const int64_t part_depth = math::round_up(math::ceil_div(k, parts), kDepthMultiple);
  for (int64_t start = 0; start < k; start += part_depth) {
    const int64_t depth = std::min(part_depth, k - start);
    const Epilogue part_epilogue = epilogue.for_block(start / part_depth, math::ceil_div(k, part_depth));
    const bool drops = dropout.rate > 0 && start + depth == k;
    const auto apply_dropout = [&](const OutputBlock& block) {
      if (!drops) return;
      for (int64_t row = block.row; row < block.end_row; ++row) {
        drop(dropout.mask<float>(), epilogue.out, epilogue.out, row * n + block.column, row * n + block.end_column);
      }
    };

    const bool few_rows = !a.depth_major && cache == nullptr && m <= kFewRows && depth <= kMaxDepth;
    if (few_rows && n >= 2 * kPanelWidth * available_threads()) {
      multiply_few_rows<Format>(a.from(0, start), b.from(0, start), m, n, depth, part_epilogue, apply_dropout);
      continue;
    }

    Packed<Format> left{.lines = m, .depth = depth, .width = kStripWidth};
    Packed<Format> right{.lines = n, .depth = depth, .width = kPanelWidth};
    pack_weights(b.from(0, start), cache, right);
    if (a.depth_major) left.fill(a.from(0, start), scratch(Slot::kLeft, left.size()));
    parallel_blocks(m, n, depth, [&](const OutputBlock& block) {
      const Epilogue block_epilogue = part_epilogue.from(block.row, block.column);
      if (a.depth_major) {
        multiply_strips(left, right, block, block_epilogue);
      } else {
        multiply_rows(a.from(block.row, start), block.rows(), right, block.column, block.end_column, block_epilogue,
                      /*next=*/a.from(block.end_row, start));
      }
      apply_dropout(block);
    });
  }
}

// Thin products are bound by memory, so 16-bit arithmetic would only cost accuracy. Frozen weights are packed once, so
// they must get the same answer for any number of rows.
inline bool worth_packing(const op::Matmul& op) {
  return std::min(op.n, op.k) >= kLeastInt16Extent && (op.m >= kLeastInt16Extent || op.cache != nullptr);
}

// c = a bᵀ, where `b` has few rows: each output is a dot product.
void multiply_by_dots(const op::Matmul& op) {
  const float* a = op.a.as<float>();
  const float* b = op.b.as<float>();
  float* c = op.c.as<float>();
  parallel_ranges(op.m, op.n * op.k, [&](int64_t first, int64_t end) {
    for (int64_t i = first * op.n; i < end * op.n; ++i) {
      const int64_t row = i / op.n;
      const int64_t column = i % op.n;
      const float sum = dot(a + row * op.k, b + column * op.k, op.k);
      const float before = op.accumulate ? c[i] : 0;
      const float bias = op.bias ? op.bias.as<float>()[column] : 0;
      c[i] = sum + before + bias;
    }
  });
}

// c = aᵀ b, where `a` has few columns: each row of `c` is a weighted sum of the rows of `b`.
void multiply_by_weighted_sums(const op::Matmul& op) {
  const float* a = op.a.as<float>();
  const float* b = op.b.as<float>();
  float* c = op.c.as<float>();
  const float* totals = sum_over_rows(op.k, op.m * op.n, [&](int64_t first, int64_t end, float* sums) {
    for (int64_t i = first * op.m; i < end * op.m; ++i) {
      const int64_t row_of_b = i / op.m;
      const int64_t row_of_c = i % op.m;
      add_scaled(a[i], b + row_of_b * op.n, sums + row_of_c * op.n, op.n);
    }
  });
  if (op.accumulate) {
    add_scaled(1, totals, c, op.m * op.n);
  } else {
    std::copy_n(totals, op.m * op.n, c);
  }
}

template <class Format>
void multiply(Format /*format*/, const op::Matmul& op) {
  // A classifier's few outputs would leave most of a panel empty, in the forward pass and in its weights' gradient.
  constexpr int64_t kFewOutputs = 8;
  const bool plain = !op.relu && op.dropout.rate <= 0;
  if (plain && op.n <= kFewOutputs && !op.transpose_a && op.transpose_b) {
    multiply_by_dots(op);
  } else if (plain && op.m <= kFewOutputs && op.transpose_a && !op.transpose_b && !op.bias) {
    multiply_by_weighted_sums(op);
  } else {
    const Source a{.data = op.a.as<float>(), .stride = op.transpose_a ? op.m : op.k, .depth_major = op.transpose_a};
    const Source b{.data = op.b.as<float>(), .stride = op.transpose_b ? op.k : op.n, .depth_major = !op.transpose_b};
    float* c = op.c.as<float>();
    const Epilogue epilogue{
        .out = c, .stride = op.n, .addend = op.accumulate ? c : nullptr, .bias = op.bias.as<float>(), .relu = op.relu};
    product<Format>(a, b, op.m, op.n, op.k, epilogue, op.dropout, op.cache);
  }
}

}  // namespace milgrad::cpu::HWY_NAMESPACE
