// Brings the operands of a product into the form that its kernel reads.
//   depth   the axis that a product sums over: k in [m, k] by [k, n]
//   line    a row of the left operand or a column of the right one. It runs along the depth
//   word    32 bits of a line, held in a float: one float32 value, or two int16 values
//   panel   kPanelWidth lines of the right operand, stored word by word, so that the kernel reads them in order
//   strip   the same of the left operand, which is packed so only if it is stored transposed
namespace milgrad::cpu::HWY_NAMESPACE {

// The kernel's tile of sums fills the registers: 6 × 4 of AVX-512's 32, or 6 × 2 of AVX2's 16.
constexpr int64_t kTileRows = 6;
constexpr int64_t kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int64_t kPanelWidth = kTileVectors * kLanes;
constexpr int64_t kStripWidth = 48;        // A whole number of tiles and of vectors.
constexpr int64_t kMaxDepth = 1024;        // Deeper products are summed in blocks.
constexpr int64_t kDepthMultiple = 32;     // A block's depth is a whole number of vectors, even of int16's pairs.
constexpr int64_t kLeastInt16Extent = 32;  // A product with a shorter axis stays in float32.

// Takes a whole number of vectors, and makes it odd. Rows with such a stride fall in different cache sets.
constexpr int64_t in_odd_vectors(int64_t floats) { return floats | kLanes; }

// A format says how many words a line takes, whether it has a scale, and how words are multiplied.
struct Float32 {
  static constexpr bool kScaled = false;
  static constexpr int64_t words(int64_t depth) { return depth; }
  static HWY_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) { return hn::MulAdd(a, b, sum); }
};

// Two 16-bit integers a word, which doubles the multiplications of an instruction. Each line is scaled to a length of
// at most 46,300, so by Cauchy-Schwarz no sum can reach 2^31. A product's error is 1.4e-4 at depth 256, less than
// float16's.
struct Int16 {
  static constexpr bool kScaled = true;
  static constexpr float kLongestLine = 46300;

  // Values pair up within groups of two vectors, or of what is left: the first half of a group with its second.
  static constexpr int64_t words(int64_t depth) { return (depth + 1) / 2; }

  // The value of one integer step, from a line's sum of squares and from the largest of its partial sums, which bounds
  // any one value. Squares plus excess is at least twice that partial sum, which keeps each value within 16 bits.
  static HWY_INLINE Floats step(Floats squares, Floats largest) {
    constexpr float kFloor = 2e-35F;  // Covers squares that underflowed.
    const Floats excess = hn::Max(largest + largest - squares, splat(0));
    return hn::Sqrt(squares + excess + splat(kFloor)) * splat(1.0F / kLongestLine);
  }

  // Scales two vectors by `gain`, rounds them, and puts them in the low and high halves of each word.
  static HWY_INLINE Floats pair(Floats low, Floats high, Floats gain) {
    constexpr float kRounder = 0x1.8p23F;  // Adding 1.5·2^23 rounds a float to an integer in its low bits.
    constexpr int32_t kLowHalf = 0xffff;
    const Ints rounded_low = hn::BitCast(kInts, hn::MulAdd(low, gain, splat(kRounder)));
    const Ints rounded_high = hn::BitCast(kInts, hn::MulAdd(high, gain, splat(kRounder)));
    return hn::BitCast(kFloats, hn::OrAnd(hn::ShiftLeft<16>(rounded_high), rounded_low, hn::Set(kInts, kLowHalf)));
  }

  static HWY_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // With intrinsics, GCC 12 multiplies for a whole tile before it adds, and so spills the sums.
    Floats products;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sum.raw), "=&v"(products.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    Ints odd = hn::Zero(kInts);
    const Ints even =
        hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(kShorts, a), hn::BitCast(kShorts, b), hn::Zero(kInts), odd);
    return hn::BitCast(kFloats, hn::Add(hn::BitCast(kInts, sum), hn::RearrangeToOddPlusEven(even, odd)));
#endif
  }
};

// The same sums in one instruction, which Highway 1.0 lacks. CPUs have it or not whatever their vectors' width.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
struct Int16Vnni : Int16 {
  static HWY_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
    return sum;
  }
};
#else
using Int16Vnni = Int16;
#endif

// An operand as it is stored: line after line or, if `depth_major`, with the lines side by side.
struct Source {
  const float* data;
  int64_t stride;
  bool depth_major = false;

  Source from(int64_t line, int64_t depth) const {
    const int64_t offset = depth_major ? depth * stride + line : line * stride + depth;
    return {data + offset, stride, depth_major};
  }
};

// Packed lines in groups of `width`. A group holds each line's scale, and then each line's first word, and so on.
struct Panels {
  float* data = nullptr;
  int64_t width, words;
  int64_t stride = (words + 1) * width;  // From one group to the next.

  float* scale(int64_t line) const { return data + line / width * stride + line % width; }
  float* word(int64_t line) const { return scale(line) + width; }
  int64_t size(int64_t lines) const { return math::ceil_div(lines, width) * stride; }
  Panels from(int64_t line) const { return {scale(line), width, words, stride}; }
};

// Packs lines that are stored one after another, and keeps them so.
template <class Format>
HWY_NOINLINE void pack_lines(Source in, int64_t lines, int64_t depth, float* out, int64_t out_stride, float* scales,
                             int64_t scale_stride) {
  if constexpr (!Format::kScaled) {
    for (int64_t i = 0; i < lines; ++i) std::copy_n(in.data + i * in.stride, depth, out + i * out_stride);
    return;
  }
  const int64_t whole = depth / (2 * kLanes) * 2 * kLanes;  // The part of a line that is whole pairs of vectors.
  const int64_t rest = depth - whole;
  const int64_t rest_words = Int16::words(rest);
  // kLanes lines go together, so that one vector's square root and division give all their scales.
  for (int64_t first = 0; first < lines; first += kLanes) {
    const int64_t count = std::min(kLanes, lines - first);
    Floats partial[kLanes];  // Partial sums of squares: a vector for each line.
    std::fill(partial + count, partial + kLanes, splat(0));
    for (int64_t i = 0; i < count; ++i) {
      const float* line = in.data + (first + i) * in.stride;
      Floats even = splat(0);
      Floats odd = splat(0);
      for (int64_t k = 0; k < whole; k += 2 * kLanes) {
        even = hn::MulAdd(load(line + k), load(line + k), even);
        odd = hn::MulAdd(load(line + k + kLanes), load(line + k + kLanes), odd);
      }
      for (int64_t k = whole; k < depth; k += kLanes) {
        even = hn::MulAdd(load(line + k, depth - k), load(line + k, depth - k), even);
      }
      partial[i] = even + odd;
    }

    transpose_square(partial);  // Now a lane for each line.
    Floats squares = partial[0];
    Floats largest = partial[0];
#pragma GCC unroll 16
    for (int64_t i = 1; i < kLanes; ++i) {
      squares += partial[i];
      largest = hn::Max(largest, partial[i]);
    }
    float steps[kLanes];
    float gains[kLanes];
    store(Int16::step(squares, largest), steps);
    store(splat(1) / load(steps), gains);

    for (int64_t i = 0; i < count; ++i) {
      const float* line = in.data + (first + i) * in.stride;
      float* words = out + (first + i) * out_stride;
      const Floats gain = splat(gains[i]);
      scales[(first + i) * scale_stride] = steps[i];
      for (int64_t k = 0; k < whole; k += 2 * kLanes) {
        store(Int16::pair(load(line + k), load(line + k + kLanes), gain), words + k / 2);
      }
      if (rest > 0) {
        const Floats low = load(line + whole, rest_words);
        const Floats high = load(line + whole + rest_words, rest - rest_words);
        store(Int16::pair(low, high, gain), words + whole / 2, rest_words);
      }
    }
  }
}

// Packs lines [first, end) that are stored side by side. It reads long runs of memory, which the prefetcher can follow.
template <class Format>
HWY_NOINLINE void pack_depth_major(Source in, int64_t first, int64_t end, int64_t depth, const Panels out) {
  constexpr int64_t kMaxVectors = 32;
  for (; first < end; first += kMaxVectors * kLanes) {
    const int64_t lines = std::min(end - first, kMaxVectors * kLanes);
    const int64_t vectors = math::ceil_div(lines, kLanes);
    // Value k of the lines in vector v, and zeros beyond the depth.
    const auto read = [&](int64_t k, int64_t v) {
      return load(in.data + k * in.stride + first + v * kLanes, k < depth ? lines - v * kLanes : 0);
    };
    float* words[kMaxVectors];
    Floats gains[kMaxVectors];
    Floats squares[kMaxVectors];
    Floats largest[kMaxVectors];
    for (int64_t v = 0; v < vectors; ++v) {
      words[v] = out.word(first + v * kLanes);
      largest[v] = splat(0);
      squares[v] = splat(0);
      gains[v] = splat(0);
    }
    if constexpr (Format::kScaled) {
      for (int64_t k = 0; k < depth; k += 4) {
        for (int64_t v = 0; v < vectors; ++v) {
          const Floats a = read(k, v);
          const Floats b = read(k + 1, v);
          const Floats c = read(k + 2, v);
          const Floats d = read(k + 3, v);
          const Floats partial = hn::MulAdd(a, a, b * b) + hn::MulAdd(c, c, d * d);
          squares[v] += partial;
          largest[v] = hn::Max(largest[v], partial);
        }
      }
      for (int64_t v = 0; v < vectors; ++v) {
        const Floats step = Int16::step(squares[v], largest[v]);
        float* scales = words[v] - out.width;
        store(step, scales);
        gains[v] = splat(1) / step;
      }
    }
    for (int64_t word = 0; word < out.words; ++word) {
      // The two values of an Int16 word: see Int16::words.
      const int64_t words_before_group = word / kLanes * kLanes;
      const int64_t low = words_before_group + word;
      const int64_t high = low + std::min(kLanes, out.words - words_before_group);
      for (int64_t v = 0; v < vectors; ++v) {
        const Floats packed = Format::kScaled ? Int16::pair(read(low, v), read(high, v), gains[v]) : read(word, v);
        store(packed, words[v] + word * out.width);
      }
    }
  }
}

// Packs lines [first, end), where `first` is a multiple of the lane count.
template <class Format>
void pack_panels(Source in, int64_t first, int64_t end, int64_t depth, const Panels& out) {
  if (in.depth_major) return pack_depth_major<Format>(in, first, end, depth, out);
  for (; first < end; first += kLanes) {
    const int64_t count = std::min(kLanes, end - first);
    Source lines = in.from(first, 0);
    if constexpr (Format::kScaled) {
      float* packed = scratch(Slot::kLines, kLanes * out.words);
      pack_lines<Format>(lines, count, depth, packed, out.words, out.scale(first), /*scale_stride=*/1);
      lines = {packed, out.words};
    }
    transpose(lines.data, lines.stride, count, out.words, out.word(first), out.width);
  }
}

// A whole packed operand: one set of panels for each block of its depth.
template <class Format>
struct Packed {
  int64_t lines, depth, width;
  int64_t most_depth = kMaxDepth;
  int64_t blocks = math::ceil_div(depth, most_depth);
  int64_t block_depth = math::round_up(math::ceil_div(depth, blocks), kDepthMultiple);
  int64_t block_size = Panels{.width = width, .words = Format::words(block_depth)}.size(lines);
  float* data = nullptr;

  int64_t size() const { return blocks * block_size; }
  int64_t depth_of(int64_t block) const { return std::min(block_depth, depth - block * block_depth); }
  Panels block(int64_t index) const { return {data + index * block_size, width, Format::words(depth_of(index))}; }

  void fill(Source in, float* memory) {
    data = memory;
    const int64_t vectors = math::ceil_div(lines, kLanes);
    // An item of work is one vector of lines in one block, and a thread's range of them may span several blocks.
    parallel_ranges(blocks * vectors, kLanes * block_depth, [&](int64_t first, int64_t end) {
      for (int64_t index = first / vectors; index * vectors < end; ++index) {
        const int64_t first_line = std::max<int64_t>(first - index * vectors, 0) * kLanes;
        const int64_t end_line = std::min(lines, (end - index * vectors) * kLanes);
        pack_panels<Format>(in.from(0, index * block_depth), first_line, end_line, depth_of(index), block(index));
      }
    });
  }
};

// Packs weights once if they are frozen, and otherwise for this call.
template <class Weights>
void pack_weights(Source weights, op::WeightCache* cache, Weights& packed) {
  if (cache == nullptr) return packed.fill(weights, scratch(Slot::kRight, packed.size()));
  std::call_once(cache->made, [&] {
    cache->prepared = allocate_host(packed.size() * sizeof(float));
    packed.fill(weights, static_cast<float*>(cache->prepared.get()));
  });
  packed.data = static_cast<float*>(cache->prepared.get());
}

}  // namespace milgrad::cpu::HWY_NAMESPACE
