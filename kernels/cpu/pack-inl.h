// Brings the operands of a product into the form that its kernel reads. A "line" is a row of the left operand or a
// column of the right one, and runs along the product's depth. A "word" is 32 bits of a line, held in a float.
namespace milgrad::cpu::HWY_NAMESPACE {

// The kernel's tile of sums fills the registers: 6 rows by 4 vectors of 32, or by 2 vectors of 16.
constexpr int64_t kTileRows = 6;
constexpr int64_t kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int64_t kPanelWidth = kTileVectors * kLanes;  // Lines of the right operand that are packed side by side,
constexpr int64_t kStripWidth = 48;                     // and of the left one: whole tiles and whole vectors.
constexpr int64_t kMaxDepth = 1024;                     // Deeper products are summed in blocks.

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
  // Values pair up within groups of two vectors, or of what is left: the first half of a group with its second.
  static constexpr int64_t words(int64_t depth) { return (depth + 1) / 2; }

  // The value of one integer step, from a line's sum of squares and from the largest of its partial sums, which bounds
  // any one value. The floor covers squares that underflowed.
  static HWY_INLINE Floats step(Floats squares, Floats largest) {
    return hn::Sqrt(squares + hn::Max(largest + largest - squares, splat(0)) + splat(2e-35F)) * splat(1.0F / 46300);
  }

  // Adding 1.5·2^23 rounds a float to an integer in its low bits.
  static HWY_INLINE Floats pair(Floats low, Floats high, Floats gain) {
    const Ints rounded_low = hn::BitCast(kInts, hn::MulAdd(low, gain, splat(0x1.8p23F)));
    const Ints rounded_high = hn::BitCast(kInts, hn::MulAdd(high, gain, splat(0x1.8p23F)));
    return hn::BitCast(kFloats, hn::OrAnd(hn::ShiftLeft<16>(rounded_high), rounded_low, hn::Set(kInts, 0xffff)));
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
    return {data + (depth_major ? depth * stride + line : line * stride + depth), stride, depth_major};
  }
};

// Packed lines in groups of `width`. A group holds each line's scale, and then each line's first word, and so on.
struct Panels {
  float* data;
  int64_t width, words;
  int64_t stride = (words + 1) * width;  // From one group to the next.

  float* scale(int64_t line) const { return data + line / width * stride + line % width; }
  float* word(int64_t line) const { return scale(line) + width; }
  int64_t size(int64_t lines) const { return math::ceil_div(lines, width) * stride; }
};

// Packs lines that are stored one after another, and keeps them so.
template <class Format>
HWY_NOINLINE void pack_lines(Source in, int64_t lines, int64_t depth, float* out, int64_t out_stride, float* scales,
                             int64_t scale_stride) {
  if constexpr (!Format::kScaled) {
    for (int64_t i = 0; i < lines; ++i) std::copy_n(in.data + i * in.stride, depth, out + i * out_stride);
    return;
  }
  const int64_t whole = depth / (2 * kLanes) * 2 * kLanes;
  for (int64_t first = 0; first < lines; first += kLanes) {
    const int64_t count = std::min(kLanes, lines - first);
    Floats partial[kLanes];  // Of each line, and then of each lane.
    std::fill(partial + count, partial + kLanes, splat(0));
    for (int64_t i = 0; i < count; ++i) {
      const float* line = in.data + (first + i) * in.stride;
      Floats even = splat(0), odd = splat(0);
      for (int64_t k = 0; k < whole; k += 2 * kLanes) {
        even = hn::MulAdd(load(line + k), load(line + k), even);
        odd = hn::MulAdd(load(line + k + kLanes), load(line + k + kLanes), odd);
      }
      for (int64_t k = whole; k < depth; k += kLanes)
        even = hn::MulAdd(load(line + k, depth - k), load(line + k, depth - k), even);
      partial[i] = even + odd;
    }
    transpose_square(partial);
    Floats squares = partial[0], largest = partial[0];
#pragma GCC unroll 16
    for (int64_t lane = 1; lane < kLanes; ++lane) squares += partial[lane], largest = hn::Max(largest, partial[lane]);
    float steps[kLanes], gains[kLanes];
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
      if (const int64_t rest = depth - whole, half = Int16::words(rest); rest > 0) {
        store(Int16::pair(load(line + whole, half), load(line + whole + half, rest - half), gain), words + whole / 2,
              half);
      }
    }
  }
}

// Packs lines [first, end) that are stored side by side. It reads whole stored rows, as the prefetcher likes.
template <class Format>
HWY_NOINLINE void pack_depth_major(Source in, int64_t first, int64_t end, int64_t depth, const Panels out) {
  constexpr int64_t kMaxVectors = 32;
  for (; first < end; first += kMaxVectors * kLanes) {
    const int64_t lines = std::min(end - first, kMaxVectors * kLanes), vectors = math::ceil_div(lines, kLanes);
    const auto read = [&](int64_t k, int64_t v) {
      return load(in.data + k * in.stride + first + v * kLanes, k < depth ? lines - v * kLanes : 0);
    };
    float* words[kMaxVectors];
    Floats gains[kMaxVectors], squares[kMaxVectors], largest[kMaxVectors];
    for (int64_t v = 0; v < vectors; ++v) {
      words[v] = out.word(first + v * kLanes);
      gains[v] = squares[v] = largest[v] = splat(0);
    }
    if constexpr (Format::kScaled) {
      for (int64_t k = 0; k < depth; k += 4) {
        for (int64_t v = 0; v < vectors; ++v) {
          const Floats a = read(k, v), b = read(k + 1, v), c = read(k + 2, v), d = read(k + 3, v);
          const Floats partial = hn::MulAdd(a, a, b * b) + hn::MulAdd(c, c, d * d);
          squares[v] += partial, largest[v] = hn::Max(largest[v], partial);
        }
      }
      for (int64_t v = 0; v < vectors; ++v) {
        store(Int16::step(squares[v], largest[v]), words[v] - out.width);
        gains[v] = splat(1) / Int16::step(squares[v], largest[v]);
      }
    }
    for (int64_t w = 0; w < out.words; ++w) {
      const int64_t group = w / kLanes * kLanes, k = group + w, partner = k + std::min(kLanes, out.words - group);
      for (int64_t v = 0; v < vectors; ++v) {
        store(Format::kScaled ? Int16::pair(read(k, v), read(partner, v), gains[v]) : read(w, v),
              words[v] + w * out.width);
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
      pack_lines<Format>(lines, count, depth, packed, out.words, out.scale(first), 1);
      lines = {packed, out.words};
    }
    transpose(lines.data, lines.stride, count, out.words, out.word(first), out.width);
  }
}

// A whole packed operand: one set of panels for each block of its depth.
template <class Format>
struct Packed {
  int64_t lines, depth, width;
  int64_t most = kMaxDepth;
  int64_t blocks = math::ceil_div(depth, most);
  int64_t block_depth = math::round_up(math::ceil_div(depth, blocks), 32);
  int64_t block_size = Panels{nullptr, width, Format::words(block_depth)}.size(lines);
  float* data = nullptr;

  int64_t size() const { return blocks * block_size; }
  int64_t depth_of(int64_t block) const { return std::min(block_depth, depth - block * block_depth); }
  Panels block(int64_t index) const { return {data + index * block_size, width, Format::words(depth_of(index))}; }

  void fill(Source in, float* memory) {
    data = memory;
    const int64_t vectors = math::ceil_div(lines, kLanes);
    parallel_ranges(blocks * vectors, kLanes * block_depth, [&](int64_t first, int64_t end) {
      for (int64_t b = first / vectors; b * vectors < end; ++b) {
        pack_panels<Format>(in.from(0, b * block_depth), std::max<int64_t>(first - b * vectors, 0) * kLanes,
                            std::min(lines, (end - b * vectors) * kLanes), depth_of(b), block(b));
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
