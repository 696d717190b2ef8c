// A 3×3 convolution and its filter gradient, by the transforms of winograd_transforms-inl.h.
namespace milgrad::cpu::HWY_NAMESPACE::winograd {

inline bool suits(const op::Conv& op) {
  constexpr int64_t kMostLanes = 16;  // So that every instruction set has whole vectors of channels.
  const math::Window& w = op.window;
  const bool whole_vectors = w.channels % kMostLanes == 0 && op.outputs % kMostLanes == 0;
  return w.size == kFilterSide && w.stride == 1 && w.pad == 1 && whole_vectors && w.channels <= kMaxDepth;
}

inline int64_t tile_count(const math::Window& w) {
  return w.images * math::ceil_div(w.height, kTileSide) * math::ceil_div(w.width, kTileSide);
}

// Where a tile lies. `pixel` is its top left, and `rows` and `columns` are how far the image goes on from there.
struct Tile {
  int64_t pixel, top, left, rows, columns;

  // The divisions are in 32 bits, which is quicker.
  Tile(const math::Window& w, uint32_t index) {
    constexpr uint32_t kSide = kTileSide;
    const uint32_t across = math::ceil_div(w.width, kTileSide);
    const uint32_t down = math::ceil_div(w.height, kTileSide);
    const uint32_t image = index / across / down;
    top = index / across % down * kSide;
    left = index % across * kSide;
    pixel = (image * w.height + top) * w.width + left;
    rows = w.height - top;
    columns = w.width - left;
  }
};

// Asks for one vector of channels at each pixel of a tile. Its rows are too short and far apart for the hardware to
// follow.
HWY_INLINE void prefetch_tile(const float* first, int64_t width, int64_t channels) {
  MILGRAD_EACH(y, kTileSide) { MILGRAD_EACH(x, kTileSide) prefetch_to_read(first + (y * width + x) * channels); }
}

// Transforms `count` channels of a tile, with its margin if the transform has one. `upcoming` is a later tile's pixel.
template <class Transform>
HWY_NOINLINE void transform_tile(const float* image, int64_t width, int64_t channels, const Tile tile, int64_t upcoming,
                                 int64_t count, float* out, int64_t out_stride) {
  constexpr int64_t kMargin = (Transform::kIn - kTileSide) / 2;
  const int64_t margin_pixels = kMargin * (width + 1);  // Up and to the left.
  const auto transform_channels = [&](const auto& pixel_at) MILGRAD_INLINED {
    for (int64_t c = 0; c < count; c += kLanes) {
      float* place = out + c;
      const auto read = [&](int64_t y, int64_t x) MILGRAD_INLINED { return load(pixel_at(y, x) + c); };
      const auto write = [&](int64_t, int64_t, Floats value) MILGRAD_INLINED {
        store(value, place);
        place += out_stride;
      };
      if (c % kCacheLineFloats == 0) prefetch_tile(image + (upcoming + margin_pixels) * channels + c, width, channels);
      transform<Transform>(read, write);
    }
  };
  const float* corner = image + (tile.pixel - margin_pixels) * channels;
  if (std::min(tile.top, tile.left) >= kMargin && std::min(tile.rows, tile.columns) >= kTileSide + kMargin) {
    transform_channels([&](int64_t y, int64_t x) MILGRAD_INLINED { return corner + (y * width + x) * channels; });
    return;
  }
  // A tile at the image's edge reads zeros for the pixels beyond it.
  static constexpr float kZeros[kMaxDepth] = {};
  const float* pixels[Transform::kIn][Transform::kIn];
  MILGRAD_EACH(y, Transform::kIn) {
    MILGRAD_EACH(x, Transform::kIn) {
      const int64_t dy = y - kMargin;
      const int64_t dx = x - kMargin;
      const bool inside = tile.top + dy >= 0 && dy < tile.rows && tile.left + dx >= 0 && dx < tile.columns;
      pixels[y][x] = inside ? corner + (y * width + x) * channels : kZeros;
    }
  }
  transform_channels([&](int64_t y, int64_t x) MILGRAD_INLINED { return pixels[y][x]; });
}

// The transformed filter: for each panel of outputs, its 36 places one after another, as they will be read.
template <class Format>
struct Weights {
  int64_t channels, outputs;
  float* data = nullptr;

  int64_t place_size() const { return Panels{.width = kPanelWidth, .words = Format::words(channels)}.stride; }
  int64_t size() const { return math::ceil_div(outputs, kPanelWidth) * kPlaces * place_size(); }
  Panels panel(int64_t output, int64_t place) const {
    return {data + (output / kPanelWidth * kPlaces + place) * place_size(), kPanelWidth, Format::words(channels)};
  }

  void fill(Source filter, float* memory) {
    data = memory;
    parallel_for(outputs / kLanes, [&](int64_t group) {
      const int64_t first = group * kLanes;
      const int64_t words = Format::words(channels);
      const int64_t pitch = channels + kLanes;
      const int64_t plane = kLanes * words + kLanes;
      float* unpacked = scratch(Slot::kTile, kPlaces * pitch);   // One output's places, on their way to int16.
      float* lines = scratch(Slot::kProducts, kPlaces * plane);  // For each place, a line for each output.
      for (int64_t i = 0; i < kLanes; ++i) {
        const float* taps = filter.data + (first + i) * filter.stride;
        float* to = Format::kScaled ? unpacked : lines + i * words;
        const int64_t stride = Format::kScaled ? pitch : plane;
        const int64_t depth = channels;
        for (int64_t c = 0; c < depth; c += kLanes) {
          transform<Filter>([&](int64_t y, int64_t x)
                                MILGRAD_INLINED { return load(taps + (y * kFilterSide + x) * depth + c); },
                            [&](int64_t y, int64_t x, Floats value)
                                MILGRAD_INLINED { store(value, to + (y * kPlacesSide + x) * stride + c); });
        }
        if constexpr (Format::kScaled) {
          float* scale = panel(first, 0).scale(first % kPanelWidth + i);
          pack_lines<Format>({unpacked, pitch}, kPlaces, channels, lines + i * words, plane, scale, place_size());
        }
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
                              int64_t count, const Epilogue epilogue) {
  for (int64_t c = 0; c < count; c += kLanes) {
    const Floats bias = epilogue.bias != nullptr ? load(epilogue.bias + c) : splat(0);
    if (c % kCacheLineFloats == 0) prefetch_tile(epilogue.out + upcoming * epilogue.stride + c, width, epilogue.stride);
    transform<Output>([&](int64_t y, int64_t x)
                          MILGRAD_INLINED { return load(products + (y * kPlacesSide + x) * plane + c); },
                      [&](int64_t y, int64_t x, Floats value) MILGRAD_INLINED {
                        if (y >= tile.rows || x >= tile.columns) return;
                        const int64_t at = (tile.pixel + y * width + x) * epilogue.stride + c;
                        value += epilogue.addend != nullptr ? bias + load(epilogue.addend + at) : bias;
                        store(epilogue.relu ? relu(value) : value, epilogue.out + at);
                      });
  }
}

// The tiles of a convolution in blocks. A transformed block holds, for each place, its tiles' rows and then their
// scales.
template <class Format>
struct Blocks {
  math::Window w;
  int64_t size;  // Tiles in a block.
  int64_t tiles = tile_count(w);
  int64_t count = math::ceil_div(tiles, size);
  int64_t words = Format::words(w.channels);
  int64_t plane = in_odd_vectors(math::round_up(size * (words + 1), kLanes));  // From one place to the next.

  void transform_inputs(int64_t block, const float* x, float* inputs) const {
    const int64_t first = block * size;
    const int64_t pitch = w.channels + kLanes;
    float* unpacked = scratch(Slot::kTile, kPlaces * pitch);
    for (int64_t t = 0; t < std::min(size, tiles - first); ++t) {
      const Tile tile(w, first + t);
      const int64_t upcoming = Tile(w, first + t + 1).pixel;
      float* row = inputs + t * words;
      if constexpr (Format::kScaled) {
        float* scale = inputs + size * words + t;
        transform_tile<Input>(x, w.width, w.channels, tile, upcoming, w.channels, unpacked, pitch);
        pack_lines<Format>({unpacked, pitch}, kPlaces, w.channels, row, plane, scale, plane);
      } else {
        transform_tile<Input>(x, w.width, w.channels, tile, upcoming, w.channels, row, plane);
      }
    }
  }

  // One block by the panel of the filter that starts at `output`.
  void write_outputs(int64_t block, const float* inputs, const Weights<Format>& weights, int64_t output,
                     const Epilogue& epilogue) const {
    const int64_t first = block * size;
    const int64_t rows = std::min(size, tiles - first);
    const int64_t product_plane = in_odd_vectors(size * kPanelWidth);
    const int64_t columns = std::min(kPanelWidth, weights.outputs - output);
    float* products = scratch(Slot::kProducts, kPlaces * product_plane);
    for (int64_t place = 0; place < kPlaces; ++place) {
      const float* left = inputs + place * plane;
      multiply_block<Format>(Left::rows(left, words, left + size * words), 0, rows, weights.panel(output, place),
                             columns, {products + place * product_plane, kPanelWidth});
    }
    for (int64_t t = 0; t < rows; ++t) {
      finish_tile(products + t * kPanelWidth, product_plane, Tile(w, first + t), Tile(w, first + t + 1).pixel, w.width,
                  columns, epilogue.from(0, output));
    }
  }
};

// The size of equal blocks that split `count` items, with at most `most` in each.
inline int64_t equal_block(int64_t count, int64_t most) { return math::ceil_div(count, math::ceil_div(count, most)); }

constexpr int64_t kMostTiles = 66;  // One panel's products then stay in the second-level cache.

// A thread takes a block of tiles all the way through. Blocks are small where the filter fits in the cache beside
// them, and otherwise large, so that it is streamed less often.
template <class Format>
void convolve(const math::Window& w, const float* x, const Weights<Format>& weights, const Epilogue& epilogue) {
  constexpr int64_t kCachedFilterFloats = 160'000;
  constexpr int64_t kTilesBesideFilter = 24;
  const int64_t most_tiles = weights.size() < kCachedFilterFloats ? kTilesBesideFilter : kMostTiles;
  const Blocks<Format> blocks{w, balanced_block(tile_count(w), most_tiles, kTileRows)};
  parallel_for(blocks.count, [&](int64_t block) {
    float* inputs = scratch(Slot::kLeft, kPlaces * blocks.plane);
    blocks.transform_inputs(block, x, inputs);
    for (int64_t output = 0; output < weights.outputs; output += kPanelWidth) {
      blocks.write_outputs(block, inputs, weights, output, epilogue);
    }
  });
}

// The other way round, for a filter in training that is larger than the images: all tiles are transformed first, and a
// thread then transforms a panel of the filter and uses it at once.
template <class Format>
void convolve_by_panels(const math::Window& w, const float* x, Source filter, int64_t outputs,
                        const Epilogue& epilogue) {
  const Blocks<Format> blocks{w, math::round_up(equal_block(tile_count(w), kMostTiles), kTileRows)};
  float* inputs = scratch(Slot::kLeft, blocks.count * kPlaces * blocks.plane);
  parallel_for(blocks.count,
               [&](int64_t block) { blocks.transform_inputs(block, x, inputs + block * kPlaces * blocks.plane); });
  parallel_for(math::ceil_div(outputs, kPanelWidth), [&](int64_t panel) {
    const int64_t output = panel * kPanelWidth;
    Weights<Format> weights{w.channels, std::min(kPanelWidth, outputs - output)};
    weights.fill(filter.from(output, 0), scratch(Slot::kRight, weights.size()));
    for (int64_t block = 0; block < blocks.count; ++block) {
      blocks.write_outputs(block, inputs + block * kPlaces * blocks.plane, weights, 0, epilogue.from(0, output));
    }
  });
}

// A block of tiles, transformed and packed with the tiles as the depth: for each group of channels, its 36 places.
template <class Format>
struct Stack {
  int64_t channels, width, depth;
  float* data = nullptr;

  int64_t place_size() const { return Panels{.width = width, .words = Format::words(depth)}.stride; }
  int64_t size() const { return math::ceil_div(channels, width) * kPlaces * place_size(); }
  Panels place(int64_t index) const {
    return {data + index * place_size(), width, Format::words(depth), kPlaces * place_size()};
  }

  // One vector of channels, so that all its tiles are still in cache when their scales are known.
  template <class Transform>
  void fill(const math::Window& w, const float* image, int64_t first_tile, int64_t channel) const {
    constexpr int64_t kTilesAhead = 3;  // For prefetching.
    const int64_t plane = in_odd_vectors(depth * kLanes);
    // Float32 goes straight to its panels, and Int16 by way of scratch memory.
    float* to = Format::kScaled ? scratch(Slot::kProducts, kPlaces * plane) : place(0).word(channel);
    const int64_t tile_stride = Format::kScaled ? kLanes : width;
    const int64_t place_stride = Format::kScaled ? plane : place_size();
    for (int64_t t = 0; t < depth; ++t) {
      const Tile tile(w, first_tile + t);
      const int64_t upcoming = Tile(w, first_tile + t + kTilesAhead).pixel;
      transform_tile<Transform>(image + channel, w.width, channels, tile, upcoming, kLanes, to + t * tile_stride,
                                place_stride);
    }
    if constexpr (Format::kScaled) {
      for (int64_t index = 0; index < kPlaces; ++index) {
        const Source unpacked{.data = to + index * plane, .stride = kLanes, .depth_major = true};
        pack_depth_major<Format>(unpacked, 0, kLanes, depth, place(index).from(channel));
      }
    }
  }
};

// Adds the share of tiles [begin, end) to `gradient`. Each block of it is transformed back as soon as its 36 products
// exist.
template <class Format>
void add_filter_gradient(const math::Window& w, int64_t outputs, const float* x, const float* dy, int64_t begin,
                         int64_t end, float* gradient) {
  constexpr int64_t kMostStackedTiles = 224;
  const int64_t block = equal_block(end - begin, kMostStackedTiles);
  const int64_t panels = math::ceil_div(w.channels, kPanelWidth);
  // A task takes a whole strip of outputs if that leaves two tasks for each thread.
  const bool many_tasks = outputs * panels >= 2 * kStripWidth * available_threads();
  const int64_t task_rows = many_tasks ? kStripWidth : 2 * kTileRows;
  const int64_t tasks_down = math::ceil_div(outputs, task_rows);
  for (int64_t first = begin; first < end; first += block) {
    const int64_t depth = std::min(block, end - first);
    Stack<Format> left{.channels = outputs, .width = kStripWidth, .depth = depth};
    Stack<Format> right{.channels = w.channels, .width = kPanelWidth, .depth = depth};
    left.data = scratch(Slot::kLeft, left.size());
    right.data = scratch(Slot::kRight, right.size());
    parallel_for(std::max(outputs, w.channels) / kLanes, [&](int64_t vector) {
      const int64_t channel = vector * kLanes;
      if (channel < outputs) left.template fill<OutputGrad>(w, dy, first, channel);
      if (channel < w.channels) right.template fill<Input>(w, x, first, channel);
    });
    parallel_for(tasks_down * panels, [&](int64_t task) {
      const int64_t channels = w.channels;
      const int64_t row = task % tasks_down * task_rows;
      const int64_t column = task / tasks_down * kPanelWidth;
      const int64_t height = std::min(task_rows, outputs - row);
      const int64_t width = std::min(kPanelWidth, channels - column);
      const int64_t plane = in_odd_vectors(task_rows * kPanelWidth);
      float* products = scratch(Slot::kProducts, kPlaces * plane);
      for (int64_t place = 0; place < kPlaces; ++place) {
        const Panels panel{right.place(place).scale(column), kPanelWidth, Format::words(depth)};
        multiply_block<Format>(Left::strips(left.place(place)), row, row + height, panel, width,
                               {.out = products + place * plane, .stride = kPanelWidth});
      }
      // Each output's 36 products are transformed back, and added to the 9 taps of its filter.
      for (int64_t i = 0; i < height; ++i) {
        for (int64_t c = 0; c < width; c += kLanes) {
          const float* from = products + i * kPanelWidth + c;
          float* taps = gradient + (row + i) * (kFilterSide * kFilterSide) * channels + column + c;
          transform<FilterGrad>([&](int64_t ty, int64_t tx)
                                    MILGRAD_INLINED { return load(from + (ty * kPlacesSide + tx) * plane); },
                                [&](int64_t ty, int64_t tx, Floats value) MILGRAD_INLINED {
                                  float* tap = taps + (ty * kFilterSide + tx) * channels;
                                  store(value + load(tap), tap);
                                });
        }
      }
    });
  }
}

}  // namespace milgrad::cpu::HWY_NAMESPACE::winograd
