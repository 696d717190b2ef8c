// Winograd's F(4×4, 3×3): a tile of 4×4 outputs from 36 multiplications for each pair of channels, not 144.
//   y = Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A          dg = Gᵀ[Σ over tiles (A dy Aᵀ) ⊙ (Bᵀ d B)]G
// The sum over channels, or over tiles, makes each of the 36 places one matrix product.
namespace milgrad::cpu::HWY_NAMESPACE::winograd {

// The interpolation points are 0, ±2/3, ±3/2 and ∞. They amplify rounding 4.8-fold, against 11-fold for the usual
// 0, ±1, ±2, which is what lets the products be 16-bit.
constexpr float kP = 2.0F / 3, kQ = 1.5F, kP2 = kP * kP, kQ2 = kQ * kQ;
constexpr float kPWeight = 1 / (2 * kP2 * (kP2 - kQ2)), kQWeight = 1 / (2 * kQ2 * (kQ2 - kP2));
constexpr int64_t kPlaces = 36;

HWY_INLINE Floats fma(float factor, Floats a, Floats b) { return hn::MulAdd(splat(factor), a, b); }
HWY_INLINE Floats times(float factor, Floats a) { return hn::Mul(splat(factor), a); }

struct Input {  // Bᵀ
  static constexpr int64_t kIn = 6, kOut = 6;
  static HWY_INLINE void apply(const Floats* d, Floats* t) {
    const Floats p_even = fma(-kQ2, d[2], d[4]), p_odd = fma(-kQ2, d[1], d[3]);
    const Floats q_even = fma(-kP2, d[2], d[4]), q_odd = fma(-kP2, d[1], d[3]);
    t[0] = fma(-kP2, d[2], d[0]) + p_even;
    t[1] = fma(kP, p_odd, p_even), t[2] = fma(-kP, p_odd, p_even);
    t[3] = fma(kQ, q_odd, q_even), t[4] = fma(-kQ, q_odd, q_even);
    t[5] = fma(-kP2 - kQ2, d[3], d[1] + d[5]);
  }
};

struct Filter {  // G
  static constexpr int64_t kIn = 3, kOut = 6;
  static HWY_INLINE void apply(const Floats* g, Floats* t) {
    const Floats p_even = times(kPWeight, fma(kP2, g[2], g[0])), q_even = times(kQWeight, fma(kQ2, g[2], g[0]));
    t[0] = g[0];
    t[1] = fma(kP * kPWeight, g[1], p_even), t[2] = fma(-kP * kPWeight, g[1], p_even);
    t[3] = fma(kQ * kQWeight, g[1], q_even), t[4] = fma(-kQ * kQWeight, g[1], q_even);
    t[5] = g[2];
  }
};

struct Output {  // Aᵀ
  static constexpr int64_t kIn = 6, kOut = 4;
  static HWY_INLINE void apply(const Floats* m, Floats* y) {
    const Floats p_even = m[1] + m[2], p_odd = m[1] - m[2], q_even = m[3] + m[4], q_odd = m[3] - m[4];
    y[0] = m[0] + p_even + q_even;
    y[1] = fma(kP, p_odd, times(kQ, q_odd));
    y[2] = fma(kP2, p_even, times(kQ2, q_even));
    y[3] = fma(kP * kP2, p_odd, fma(kQ * kQ2, q_odd, m[5]));
  }
};

struct OutputGrad {  // A
  static constexpr int64_t kIn = 4, kOut = 6;
  static HWY_INLINE void apply(const Floats* y, Floats* t) {
    const Floats p_even = fma(kP2, y[2], y[0]), p_odd = fma(kP2, y[3], y[1]);
    const Floats q_even = fma(kQ2, y[2], y[0]), q_odd = fma(kQ2, y[3], y[1]);
    t[0] = y[0];
    t[1] = fma(kP, p_odd, p_even), t[2] = fma(-kP, p_odd, p_even);
    t[3] = fma(kQ, q_odd, q_even), t[4] = fma(-kQ, q_odd, q_even);
    t[5] = y[3];
  }
};

struct FilterGrad {  // Gᵀ
  static constexpr int64_t kIn = 6, kOut = 3;
  static HWY_INLINE void apply(const Floats* m, Floats* g) {
    const Floats p_even = times(kPWeight, m[1] + m[2]), q_even = times(kQWeight, m[3] + m[4]);
    g[0] = m[0] + p_even + q_even;
    g[1] = fma(kP * kPWeight, m[1] - m[2], times(kQ * kQWeight, m[3] - m[4]));
    g[2] = fma(kP2, p_even, fma(kQ2, q_even, m[5]));
  }
};

// Applies a transform down the columns and then along the rows, to one vector of channels.
template <class Transform, class Read, class Write>
HWY_INLINE void transform(const Read& read, const Write& write) {
  Floats half[Transform::kOut][Transform::kIn], in[Transform::kIn], out[Transform::kOut];
  MILGRAD_EACH(x, Transform::kIn) {
    MILGRAD_EACH(y, Transform::kIn) in[y] = read(y, x);
    Transform::apply(in, out);
    MILGRAD_EACH(y, Transform::kOut) half[y][x] = out[y];
  }
  MILGRAD_EACH(y, Transform::kOut) {
    Transform::apply(half[y], out);
    MILGRAD_EACH(x, Transform::kOut) write(y, x, out[x]);
  }
}

#define MILGRAD_INLINED __attribute__((always_inline))

inline bool suits(const op::Conv& op) {
  const math::Window& w = op.window;
  return w.size == 3 && w.stride == 1 && w.pad == 1 && w.channels % 16 == 0 && op.outputs % 16 == 0 &&
         w.channels <= kMaxDepth;
}

inline int64_t tile_count(const math::Window& w) {
  return w.images * math::ceil_div(w.height, 4) * math::ceil_div(w.width, 4);
}

// Where a tile lies. `pixel` is its top left, and `rows` and `columns` are how far the image goes on from there.
struct Tile {
  int64_t pixel, top, left, rows, columns;

  Tile(const math::Window& w, uint32_t index) {
    const uint32_t across = math::ceil_div(w.width, 4), down = math::ceil_div(w.height, 4);
    top = index / across % down * 4, left = index % across * 4;
    pixel = (index / across / down * w.height + top) * w.width + left;
    rows = w.height - top, columns = w.width - left;
  }
};

// Transforms `count` channels of the square that starts `Transform::kIn / 2 - 2` pixels above and left of a tile.
template <class Transform>
HWY_NOINLINE void transform_tile(const float* image, int64_t width, int64_t channels, const Tile tile, int64_t count,
                                 float* out, int64_t out_stride) {
  constexpr int64_t kMargin = Transform::kIn / 2 - 2;
  static constexpr float kZeros[kMaxDepth] = {};
  const float* pixels[Transform::kIn][Transform::kIn];
  MILGRAD_EACH(y, Transform::kIn) MILGRAD_EACH(x, Transform::kIn) {
    const int64_t dy = y - kMargin, dx = x - kMargin;
    const bool inside = tile.top + dy >= 0 && dy < tile.rows && tile.left + dx >= 0 && dx < tile.columns;
    pixels[y][x] = inside ? image + (tile.pixel + dy * width + dx) * channels : kZeros;
  }
  for (int64_t c = 0; c < count; c += kLanes) {
    float* to = out + c;
    transform<Transform>([&](int64_t y, int64_t x) MILGRAD_INLINED { return load(pixels[y][x] + c); },
                         [&](int64_t, int64_t, Floats v)
                             MILGRAD_INLINED { store(v, std::exchange(to, to + out_stride)); });
  }
}

// The transformed filter: for each panel of outputs, its 36 places one after another, as they will be read.
template <class Format>
struct Weights {
  int64_t channels, outputs;
  float* data = nullptr;

  int64_t place_size() const { return Panels{nullptr, kPanelWidth, Format::words(channels)}.stride; }
  int64_t size() const { return math::ceil_div(outputs, kPanelWidth) * kPlaces * place_size(); }
  Panels panel(int64_t output, int64_t place) const {
    return {data + (output / kPanelWidth * kPlaces + place) * place_size(), kPanelWidth, Format::words(channels)};
  }

  void fill(Source filter, float* memory) {
    data = memory;
    parallel_for(outputs / kLanes, [&](int64_t group) {
      const int64_t first = group * kLanes, words = Format::words(channels), pitch = channels + kLanes;
      const int64_t plane = kLanes * words + kLanes;
      float* places = scratch(Slot::kTile, kPlaces * pitch);
      float* lines = scratch(Slot::kProducts, kPlaces * plane);
      for (int64_t i = 0; i < kLanes; ++i) {
        const float* taps = filter.data + (first + i) * filter.stride;
        float* to = Format::kScaled ? places : lines + i * words;
        const int64_t stride = Format::kScaled ? pitch : plane, depth = channels;
        for (int64_t c = 0; c < depth; c += kLanes) {
          transform<Filter>([&](int64_t y, int64_t x) MILGRAD_INLINED { return load(taps + (y * 3 + x) * depth + c); },
                            [&](int64_t y, int64_t x, Floats v)
                                MILGRAD_INLINED { store(v, to + (y * 6 + x) * stride + c); });
        }
        if (!Format::kScaled) continue;
        pack_lines<Format>({places, pitch}, kPlaces, channels, lines + i * words, plane,
                           panel(first, 0).scale(first % kPanelWidth + i), place_size());
      }
      for (int64_t place = 0; place < kPlaces; ++place) {
        transpose(lines + place * plane, words, kLanes, words, panel(first, place).word(first % kPanelWidth),
                  kPanelWidth);
      }
    });
  }
};

// Turns one tile's products for `count` output channels into pixels, through the epilogue.
HWY_NOINLINE void finish_tile(const float* products, int64_t plane, const Tile tile, int64_t width, int64_t count,
                              const Epilogue e) {
  for (int64_t c = 0; c < count; c += kLanes) {
    const Floats bias = e.bias != nullptr ? load(e.bias + c) : splat(0);
    transform<Output>([&](int64_t y, int64_t x) MILGRAD_INLINED { return load(products + (y * 6 + x) * plane + c); },
                      [&](int64_t y, int64_t x, Floats v) MILGRAD_INLINED {
                        if (y >= tile.rows || x >= tile.columns) return;
                        const int64_t at = (tile.pixel + y * width + x) * e.stride + c;
                        v += e.addend != nullptr ? bias + load(e.addend + at) : bias;
                        store(e.relu ? relu(v) : v, e.out + at);
                      });
  }
}

// A thread takes a block of tiles all the way through. Blocks are small where the filter fits in the cache beside
// them, and otherwise as large as keeps one panel's products there, so that the filter is streamed less often.
template <class Format>
void convolve(const math::Window& w, const float* x, const Weights<Format>& weights, const Epilogue& e) {
  const int64_t tiles = tile_count(w), words = Format::words(w.channels);
  const int64_t block = balanced_block(tiles, weights.size() < 160'000 ? 24 : 66, kTileRows);
  const int64_t plane = math::round_up(block * (words + 1), kLanes) | kLanes,
                product_plane = block * kPanelWidth | kLanes;
  parallel_for(math::ceil_div(tiles, block), [&](int64_t index) {
    const int64_t first = index * block, count = std::min(block, tiles - first), pitch = w.channels + kLanes;
    float* inputs = scratch(Slot::kLeft, kPlaces * plane);
    float* places = scratch(Slot::kTile, kPlaces * pitch);
    float* products = scratch(Slot::kProducts, kPlaces * product_plane);
    for (int64_t t = 0; t < count; ++t) {
      transform_tile<Input>(x, w.width, w.channels, Tile(w, first + t), w.channels,
                            Format::kScaled ? places : inputs + t * words, Format::kScaled ? pitch : plane);
      if (!Format::kScaled) continue;
      pack_lines<Format>({places, pitch}, kPlaces, w.channels, inputs + t * words, plane, inputs + block * words + t,
                         plane);
    }
    for (int64_t output = 0; output < weights.outputs; output += kPanelWidth) {
      for (int64_t place = 0; place < kPlaces; ++place) {
        const float* rows = inputs + place * plane;
        multiply_block<Format>(Left::rows(rows, words, rows + block * words), 0, count, weights.panel(output, place),
                               std::min(kPanelWidth, weights.outputs - output),
                               {products + place * product_plane, kPanelWidth});
      }
      for (int64_t t = 0; t < count; ++t) {
        finish_tile(products + t * kPanelWidth, product_plane, Tile(w, first + t), w.width,
                    std::min(kPanelWidth, weights.outputs - output), e.from(0, output));
      }
    }
  });
}

// A block of tiles, transformed and packed with the tiles as the depth: for each group of channels, its 36 places.
template <class Format>
struct Stack {
  int64_t channels, width, depth;
  float* data = nullptr;

  int64_t place_size() const { return Panels{nullptr, width, Format::words(depth)}.stride; }
  int64_t size() const { return math::ceil_div(channels, width) * kPlaces * place_size(); }
  Panels place(int64_t index) const {
    return {data + index * place_size(), width, Format::words(depth), kPlaces * place_size()};
  }

  // One vector of channels, so that all its tiles are still in cache when their scales are known.
  template <class Transform>
  void fill(const math::Window& w, const float* image, int64_t first_tile, int64_t channel) const {
    const int64_t plane = depth * kLanes | kLanes;
    float* places = Format::kScaled ? scratch(Slot::kProducts, kPlaces * plane) : place(0).word(channel);
    for (int64_t t = 0; t < depth; ++t) {
      transform_tile<Transform>(image + channel, w.width, channels, Tile(w, first_tile + t), kLanes,
                                places + t * (Format::kScaled ? kLanes : width),
                                Format::kScaled ? plane : place_size());
    }
    for (int64_t p = 0; Format::kScaled && p < kPlaces; ++p) {
      Panels to = place(p);
      to.data = to.scale(channel);
      pack_depth_major<Format>({places + p * plane, kLanes, true}, 0, kLanes, depth, to);
    }
  }
};

// Adds to `gradient`. Each block of it is transformed back as soon as its 36 products exist.
template <class Format>
void filter_gradient(const math::Window& w, int64_t outputs, const float* x, const float* dy, float* gradient) {
  const int64_t tiles = tile_count(w), block = math::round_up(math::ceil_div(tiles, math::ceil_div(tiles, 224)), 32);
  const int64_t panels = math::ceil_div(w.channels, kPanelWidth);
  const int64_t rows = outputs * panels >= 96 * available_threads() ? kStripWidth : 2 * kTileRows;
  for (int64_t first = 0; first < tiles; first += block) {
    const int64_t depth = std::min(block, tiles - first);
    Stack<Format> left{outputs, kStripWidth, depth}, right{w.channels, kPanelWidth, depth};
    left.data = scratch(Slot::kLeft, left.size());
    right.data = scratch(Slot::kRight, right.size());
    parallel_for(std::max(outputs, w.channels) / kLanes, [&](int64_t v) {
      if (v * kLanes < outputs) left.template fill<OutputGrad>(w, dy, first, v * kLanes);
      if (v * kLanes < w.channels) right.template fill<Input>(w, x, first, v * kLanes);
    });
    parallel_for(math::ceil_div(outputs, rows) * panels, [&](int64_t index) {
      const int64_t blocks = math::ceil_div(outputs, rows), row = index % blocks * rows,
                    column = index / blocks * kPanelWidth;
      const int64_t height = std::min(rows, outputs - row), width = std::min(kPanelWidth, w.channels - column);
      const int64_t plane = rows * kPanelWidth | kLanes, channels = w.channels;
      float* products = scratch(Slot::kProducts, kPlaces * plane);
      for (int64_t p = 0; p < kPlaces; ++p) {
        const Panels panel{right.place(p).scale(column), kPanelWidth, Format::words(depth)};
        multiply_block<Format>(Left::strips(left.place(p)), row, row + height, panel, width,
                               {products + p * plane, kPanelWidth});
      }
      for (int64_t i = 0; i < height; ++i) {
        for (int64_t c = 0; c < width; c += kLanes) {
          const float* from = products + i * kPanelWidth + c;
          float* taps = gradient + (row + i) * 9 * channels + column + c;
          transform<FilterGrad>([&](int64_t ty, int64_t tx)
                                    MILGRAD_INLINED { return load(from + (ty * 6 + tx) * plane); },
                                [&](int64_t ty, int64_t tx, Floats v) MILGRAD_INLINED {
                                  float* tap = taps + (ty * 3 + tx) * channels;
                                  store(v + load(tap), tap);
                                });
        }
      }
    });
  }
}

}  // namespace milgrad::cpu::HWY_NAMESPACE::winograd
