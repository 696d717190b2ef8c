// The vector type of the current instruction set, and what Highway lacks for it.
namespace milgrad::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kInts;
constexpr hn::ScalableTag<int16_t> kShorts;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr int64_t kCacheLineFloats = 16;  // Of the cache. Threads that write to the same line slow each other down.

#define MILGRAD_INLINED __attribute__((always_inline))

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Floats v, float* to) { hn::StoreU(v, kFloats, to); }

// These touch only the first `count` lanes, which may be none or more than all. The rest load as zero.
HWY_INLINE Floats load(const float* from, int64_t count) {
  if (count >= kLanes) return load(from);
  count = std::max<int64_t>(count, 0);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#else
  float lanes[kLanes] = {};
  std::copy_n(from, count, lanes);
  return load(lanes);
#endif
}

HWY_INLINE void store(Floats v, float* to, int64_t count) {
  if (count >= kLanes) return store(v, to);
  if (count <= 0) return;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(v, hn::FirstN(kFloats, count), kFloats, to);
#else
  float lanes[kLanes];
  store(v, lanes);
  std::copy_n(lanes, count, to);
#endif
}

HWY_INLINE float sum_lanes(Floats v) { return hn::GetLane(hn::SumOfLanes(kFloats, v)); }

// Unlike a maximum with zero, this keeps NaN on every CPU.
HWY_INLINE Floats relu(Floats v) { return hn::IfThenZeroElse(hn::Lt(v, splat(0)), v); }

// The numbers of the lanes that a mask picks, and then any. Highway 1.0 copies its table for this at every call.
HWY_INLINE Ints picked_lanes(hn::Mask<hn::ScalableTag<int32_t>> mask) {
  constexpr int kTableLanes = 8, kMasks = 1 << kTableLanes;
  if constexpr (kLanes > kTableLanes) return hn::Compress(hn::Iota(kInts, 0), mask);
  static constexpr auto kTable = [] {
    std::array<std::array<int32_t, kTableLanes>, kMasks> table{};
    for (int bits = 0; bits < kMasks; ++bits) {
      int count = 0;
      for (int lane = 0; lane < kTableLanes; ++lane) {
        table[bits][count] = lane;
        if ((bits >> lane & 1) != 0) ++count;
      }
    }
    return table;
  }();
  uint8_t bits[8];
  hn::StoreMaskBits(kInts, mask, bits);
  return hn::LoadU(kInts, kTable[bits[0]].data());
}

HWY_INLINE float dot(const float* a, const float* b, int64_t count) {
  Floats even = splat(0), odd = splat(0);
  for (int64_t j = 0; j < count; j += 2 * kLanes) {
    even = hn::MulAdd(load(a + j, count - j), load(b + j, count - j), even);
    odd = hn::MulAdd(load(a + j + kLanes, count - j - kLanes), load(b + j + kLanes, count - j - kLanes), odd);
  }
  return sum_lanes(hn::Add(even, odd));
}

HWY_INLINE float sum_of(const float* values, int64_t count) {
  Floats sums = splat(0);
  for (int64_t j = 0; j < count; j += kLanes) sums += load(values + j, count - j);
  return sum_lanes(sums);
}

// out += factor · in
HWY_INLINE void add_scaled(float factor, const float* in, float* out, int64_t count) {
#pragma omp simd
  for (int64_t j = 0; j < count; ++j) out[j] += factor * in[j];
}

// Calls add(part, sums) for each part in parallel, each with `width` zeroed sums, and adds them to `out` in order.
template <class Add>
void add_parts(int64_t parts, int64_t width, float* out, const Add& add) {
  const int64_t pitch = math::round_up(width, kCacheLineFloats);
  float* sums = scratch(Slot::kPartials, parts * pitch);
  parallel_for(parts, [&](int64_t part) {
    std::fill_n(sums + part * pitch, width, 0.0F);
    add(part, sums + part * pitch);
  });
  parallel_ranges(width, parts / 4 + 1, [&](int64_t first, int64_t end) {
    for (int64_t part = 0; part < parts; ++part) add_scaled(1, sums + part * pitch + first, out + first, end - first);
  });
}

// Calls add(first row, end row, sums) for blocks of rows, and returns the totals of their `width` sums.
template <class Add>
const float* sum_over_rows(int64_t rows, int64_t width, const Add& add) {
  constexpr int64_t kLeastBlockRows = 16, kMostBlocks = 64;
  const int64_t parts = std::clamp<int64_t>(std::bit_floor<uint64_t>(rows / kLeastBlockRows), 1, kMostBlocks);
  float* totals = scratch(Slot::kTotals, width);
  std::fill_n(totals, width, 0.0F);
  add_parts(parts, width, totals,
            [&](int64_t part, float* sums) { add(rows * part / parts, rows * (part + 1) / parts, sums); });
  return totals;
}

// Parting even from odd lanes log2(lanes) times transposes a square of vectors.
HWY_INLINE void transpose_square(Floats (&v)[kLanes]) {
#pragma GCC unroll 4
  for (int round = 0; round < std::countr_zero<uint64_t>(kLanes); ++round) {
    Floats next[kLanes];
#pragma GCC unroll 8
    for (int64_t r = 0; r < kLanes / 2; ++r) {
      next[r] = hn::ConcatEven(kFloats, v[2 * r + 1], v[2 * r]);
      next[r + kLanes / 2] = hn::ConcatOdd(kFloats, v[2 * r + 1], v[2 * r]);
    }
#pragma GCC unroll 16
    for (int64_t r = 0; r < kLanes; ++r) v[r] = next[r];
  }
}

// to[j, i] = from[i, j]
HWY_NOINLINE void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                            int64_t to_stride) {
  for (int64_t i = 0; i < rows; i += kLanes) {
    for (int64_t j = 0; j < columns; j += kLanes) {
      const auto square = [&](int64_t height, int64_t width) MILGRAD_INLINED {
        Floats v[kLanes];
#pragma GCC unroll 16
        for (int64_t r = 0; r < kLanes; ++r) v[r] = load(from + (i + r) * from_stride + j, r < height ? width : 0);
        transpose_square(v);
#pragma GCC unroll 16
        for (int64_t r = 0; r < kLanes; ++r) store(v[r], to + (j + r) * to_stride + i, r < width ? height : 0);
      };
      if (i + kLanes <= rows && j + kLanes <= columns) {
        square(kLanes, kLanes);  // With constants, it compiles without masks.
      } else {
        square(rows - i, columns - j);
      }
    }
  }
}

}  // namespace milgrad::cpu::HWY_NAMESPACE
