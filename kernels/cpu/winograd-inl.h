// A 3×3 convolution and its filter gradient, by the transforms of winograd_transforms-inl.h.
namespace milgrad::cpu::HWY_NAMESPACE::winograd {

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

// Asks for one vector of channels at each pixel of a tile. Its rows are too short and far apart for the hardware to
// follow.
HWY_INLINE void prefetch_tile(const float* first, int64_t width, int64_t channels) {
  MILGRAD_EACH(y, 4) MILGRAD_EACH(x, 4) __builtin_prefetch(first + (y * width + x) * channels, 0, 2);
}

// Transforms `count` channels of a tile, with its margin if the transform has one. `upcoming` is a later tile's pixel.
template <class Transform>
HWY_NOINLINE void transform_tile(const float* image, int64_t width, int64_t channels, const Tile tile, int64_t upcoming,
                                 int64_t count, float* out, int64_t out_stride) {
  constexpr int64_t kMargin = Transform::kIn / 2 - 2;
  const auto run = [&](const auto& pixel_at) MILGRAD_INLINED {
    for (int64_t c = 0; c < count; c += kLanes) {
      float* to = out + c;
      if (c % 16 == 0) prefetch_tile(image + (upcoming + kMargin * (width + 1)) * channels + c, width, channels);
      transform<Transform>([&](int64_t y, int64_t x) MILGRAD_INLINED { return load(pixel_at(y, x) + c); },
                           [&](int64_t, int64_t, Floats v)
                               MILGRAD_INLINED { store(v, std::exchange(to, to + out_stride)); });
    }
  };
  const float* corner = image + (tile.pixel - kMargin * (width + 1)) * channels;
  if (std::min(tile.top, tile.left) >= kMargin && std::min(tile.rows, tile.columns) >= 4 + kMargin) {
    return run([&](int64_t y, int64_t x) MILGRAD_INLINED { return corner + (y * width + x) * channels; });
  }
  static constexpr float kZeros[kMaxDepth] = {};
  const float* pixels[Transform::kIn][Transform::kIn];
  MILGRAD_EACH(y, Transform::kIn) MILGRAD_EACH(x, Transform::kIn) {
    const int64_t dy = y - kMargin, dx = x - kMargin;
    const bool inside = tile.top + dy >= 0 && dy < tile.rows && tile.left + dx >= 0 && dx < tile.columns;
    pixels[y][x] = inside ? corner + (y * width + x) * channels : kZeros;
  }
  run([&](int64_t y, int64_t x) MILGRAD_INLINED { return pixels[y][x]; });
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
HWY_NOINLINE void finish_tile(const float* products, int64_t plane, const Tile tile, int64_t upcoming, int64_t width,
                              int64_t count, const Epilogue e) {
  for (int64_t c = 0; c < count; c += kLanes) {
    const Floats bias = e.bias != nullptr ? load(e.bias + c) : splat(0);
    if (c % 16 == 0) prefetch_tile(e.out + upcoming * e.stride + c, width, e.stride);
    transform<Output>([&](int64_t y, int64_t x) MILGRAD_INLINED { return load(products + (y * 6 + x) * plane + c); },
                      [&](int64_t y, int64_t x, Floats v) MILGRAD_INLINED {
                        if (y >= tile.rows || x >= tile.columns) return;
                        const int64_t at = (tile.pixel + y * width + x) * e.stride + c;
                        v += e.addend != nullptr ? bias + load(e.addend + at) : bias;
                        store(e.relu ? relu(v) : v, e.out + at);
                      });
  }
}

// The tiles of a convolution in blocks. A transformed block holds, for each place, its tiles' rows and then their
// scales.
template <class Format>
struct Blocks {
  math::Window w;
  int64_t size;
  int64_t tiles = tile_count(w), count = math::ceil_div(tiles, size), words = Format::words(w.channels);
  int64_t plane = math::round_up(size * (words + 1), kLanes) | kLanes;

  void transform_inputs(int64_t block, const float* x, float* inputs) const {
    const int64_t first = block * size, pitch = w.channels + kLanes;
    float* places = scratch(Slot::kTile, kPlaces * pitch);
    for (int64_t t = 0; t < std::min(size, tiles - first); ++t) {
      transform_tile<Input>(x, w.width, w.channels, Tile(w, first + t), Tile(w, first + t + 1).pixel, w.channels,
                            Format::kScaled ? places : inputs + t * words, Format::kScaled ? pitch : plane);
      if (!Format::kScaled) continue;
      pack_lines<Format>({places, pitch}, kPlaces, w.channels, inputs + t * words, plane, inputs + size * words + t,
                         plane);
    }
  }

  // One block by the panel of the filter that starts at `output`.
  void write_outputs(int64_t block, const float* inputs, const Weights<Format>& weights, int64_t output,
                     const Epilogue& e) const {
    const int64_t first = block * size, rows = std::min(size, tiles - first),
                  product_plane = size * kPanelWidth | kLanes;
    const int64_t columns = std::min(kPanelWidth, weights.outputs - output);
    float* products = scratch(Slot::kProducts, kPlaces * product_plane);
    for (int64_t place = 0; place < kPlaces; ++place) {
      const float* left = inputs + place * plane;
      multiply_block<Format>(Left::rows(left, words, left + size * words), 0, rows, weights.panel(output, place),
                             columns, {products + place * product_plane, kPanelWidth});
    }
    for (int64_t t = 0; t < rows; ++t) {
      finish_tile(products + t * kPanelWidth, product_plane, Tile(w, first + t), Tile(w, first + t + 1).pixel, w.width,
                  columns, e.from(0, output));
    }
  }
};

constexpr int64_t kMostTiles = 66;  // One panel's products then stay in the second-level cache.

// A thread takes a block of tiles all the way through. Blocks are small where the filter fits in the cache beside
// them, and otherwise large, so that it is streamed less often.
template <class Format>
void convolve(const math::Window& w, const float* x, const Weights<Format>& weights, const Epilogue& e) {
  const Blocks<Format> blocks{w, balanced_block(tile_count(w), weights.size() < 160'000 ? 24 : kMostTiles, kTileRows)};
  parallel_for(blocks.count, [&](int64_t block) {
    float* inputs = scratch(Slot::kLeft, kPlaces * blocks.plane);
    blocks.transform_inputs(block, x, inputs);
    for (int64_t output = 0; output < weights.outputs; output += kPanelWidth)
      blocks.write_outputs(block, inputs, weights, output, e);
  });
}

// The other way round, for a filter in training that is larger than the images: all tiles are transformed first, and a
// thread then transforms a panel of the filter and uses it at once.
template <class Format>
void convolve_by_panels(const math::Window& w, const float* x, Source filter, int64_t outputs, const Epilogue& e) {
  const int64_t tiles = tile_count(w), size = math::ceil_div(tiles, math::ceil_div(tiles, kMostTiles));
  const Blocks<Format> blocks{w, math::round_up(size, kTileRows)};
  float* inputs = scratch(Slot::kLeft, blocks.count * kPlaces * blocks.plane);
  parallel_for(blocks.count,
               [&](int64_t block) { blocks.transform_inputs(block, x, inputs + block * kPlaces * blocks.plane); });
  parallel_for(math::ceil_div(outputs, kPanelWidth), [&](int64_t panel) {
    const int64_t output = panel * kPanelWidth;
    Weights<Format> weights{w.channels, std::min(kPanelWidth, outputs - output)};
    weights.fill(filter.from(output, 0), scratch(Slot::kRight, weights.size()));
    for (int64_t block = 0; block < blocks.count; ++block) {
      blocks.write_outputs(block, inputs + block * kPlaces * blocks.plane, weights, 0, e.from(0, output));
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
      transform_tile<Transform>(
          image + channel, w.width, channels, Tile(w, first_tile + t), Tile(w, first_tile + t + 3).pixel, kLanes,
          places + t * (Format::kScaled ? kLanes : width), Format::kScaled ? plane : place_size());
    }
    for (int64_t p = 0; Format::kScaled && p < kPlaces; ++p) {
      Panels to = place(p);
      to.data = to.scale(channel);
      pack_depth_major<Format>({places + p * plane, kLanes, true}, 0, kLanes, depth, to);
    }
  }
};

// Adds the share of tiles [begin, end) to `gradient`. Each block of it is transformed back as soon as its 36 products
// exist.
template <class Format>
void add_filter_gradient(const math::Window& w, int64_t outputs, const float* x, const float* dy, int64_t begin,
                         int64_t end, float* gradient) {
  const int64_t block = math::ceil_div(end - begin, math::ceil_div(end - begin, 224));
  const int64_t panels = math::ceil_div(w.channels, kPanelWidth);
  const int64_t rows = outputs * panels >= 96 * available_threads() ? kStripWidth : 2 * kTileRows;
  for (int64_t first = begin; first < end; first += block) {
    const int64_t depth = std::min(block, end - first);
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
