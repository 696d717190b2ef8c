// Convolution and its gradients: by Winograd where it suits, and otherwise as a product with gathered patches.
namespace milgrad::cpu::HWY_NAMESPACE {

// A transformer's patch filters mostly cancel on smooth tissue, which leaves their rounding. They are 1 % of its work.
inline bool worth_packing(const op::Conv& op) { return op.window.patch() >= 32 && op.window.stride <= 2; }
inline bool worth_packing(const op::ConvInputGrad& op) { return worth_packing(op.forward); }
inline bool worth_packing(const op::ConvFilterGrad& op) { return worth_packing(op.forward); }

inline bool pointwise(const math::Window& w) { return w.size == 1 && w.stride == 1 && w.pad == 0; }

// Writes the patch of each output pixel in [first, end). The taps of one filter row lie side by side in the image.
HWY_NOINLINE void gather_patches(const math::Window w, const float* x, int64_t first, int64_t end, float* out) {
  const int64_t columns = w.out_width(), rows = w.out_height(), run = w.size * w.channels;
  int64_t ox = first % columns, oy = first / columns % rows, image = first / columns / rows;
  for (int64_t pixel = first; pixel < end; ++pixel, out += w.patch()) {
    const int64_t left = ox * w.stride - w.pad, top = oy * w.stride - w.pad;
    const int64_t skip = std::max<int64_t>(-left, 0) * w.channels;
    const int64_t count = std::min(w.size, w.width - left) * w.channels - skip;
    if (count < run || top < 0 || top + w.size > w.height) std::fill_n(out, w.patch(), 0.0F);
    const int64_t first_row = std::max<int64_t>(top, 0), pitch = w.width * w.channels;
    const float* from = x + (image * w.height + first_row) * pitch + left * w.channels + skip;
    float* to = out + (first_row - top) * run + skip;
    for (int64_t y = std::min(top + w.size, w.height) - first_row; y > 0; --y, from += pitch, to += run) {
      // The last vector overlaps the one before, which is quicker than a mask.
      const int64_t last = std::max<int64_t>(count - kLanes, 0);
      for (int64_t j = 0; j < last; j += kLanes) store(load(from + j), to + j);
      store(load(from + last, count), to + last, count);
    }
    if (++ox < columns) continue;
    ox = 0;
    if (++oy == rows) oy = 0, ++image;
  }
}

// `exact` trades speed for the least rounding: no Winograd, and short sums.
template <class Format>
void convolve(const op::Conv& op, bool exact) {
  const math::Window& w = op.window;
  const Source filter{op.filter.as<float>(), w.patch()};
  const Epilogue e{op.y.as<float>(), op.outputs, op.residual.as<float>(), op.bias.as<float>(), op.relu};
  if (!exact && winograd::suits(op)) {
    if (op.cache == nullptr && winograd::tile_count(w) < op.outputs &&
        op.outputs >= kPanelWidth * available_threads()) {
      return winograd::convolve_by_panels<Format>(w, op.x.as<float>(), filter, op.outputs, e);
    }
    winograd::Weights<Format> weights{w.channels, op.outputs};
    pack_weights(filter, op.cache, weights);
    return winograd::convolve(w, op.x.as<float>(), weights, e);
  }
  Packed<Format> weights{op.outputs, w.patch(), kPanelWidth, exact ? 128 : kMaxDepth};
  pack_weights(filter, op.cache, weights);
  parallel_blocks(w.out_pixels(), op.outputs, w.patch(), [&](int64_t row, int64_t end, int64_t column, int64_t last) {
    const Source pixels{op.x.as<float>(), w.channels};
    if (pointwise(w)) {
      return multiply_rows(pixels.from(row, 0), end - row, weights, column, last, e.from(row, column),
                           pixels.from(end, 0));
    }
    float* patches = scratch(Slot::kPatches, (end - row) * w.patch());
    gather_patches(w, pixels.data, row, end, patches);
    multiply_rows({patches, w.patch()}, end - row, weights, column, last, e.from(row, column));
  });
}

// Rounding in the forward pass flips ReLUs, and each flip changes a whole term of the gradient. Strict training
// therefore keeps Winograd for the backward pass.
template <class Format>
void multiply(Format /*format*/, const op::Conv& op) {
  convolve<Format>(op, !Format::kScaled && op.cache == nullptr);
}

template <class Format>
void multiply(Format /*format*/, const op::ConvInputGrad& op) {
  const math::Window& w = op.forward.window;
  const int64_t outputs = op.forward.outputs, taps = w.size * w.size;
  const auto* filter = op.forward.filter.as<float>();
  if (w.stride == 1 && w.pad < w.size) {
    // A convolution of the gradient, with the filter turned half round and its channels exchanged.
    float* flipped = scratch(Slot::kFlipped, outputs * w.patch());
    parallel_for(math::ceil_div(w.channels, kLanes), [&](int64_t v) {
      for (int64_t tap = 0, c = v * kLanes; tap < taps; ++tap) {
        transpose(filter + tap * w.channels + c, w.patch(), outputs, std::min(kLanes, w.channels - c),
                  flipped + (c * taps + taps - 1 - tap) * outputs, taps * outputs);
      }
    });
    const math::Window back{w.images, w.out_height(), w.out_width(), outputs, w.size, 1, w.size - 1 - w.pad};
    return convolve<Format>({back, w.channels, op.y_gradient, {flipped}, op.x_gradient}, false);
  }
  // The gradient of every patch, a few images at a time. Each input pixel then sums the patches that hold it.
  const int64_t out_area = w.out_height() * w.out_width(), in_area = w.height * w.width;
  const int64_t images = std::max<int64_t>(1, (1 << 20) / (out_area * w.patch()));
  for (int64_t image = 0; image < w.images; image += images) {
    const int64_t count = std::min(images, w.images - image);
    float* patches = scratch(Slot::kPatches, count * out_area * w.patch());
    product<Format>({op.y_gradient.as<float>() + image * out_area * outputs, outputs}, {filter, w.patch(), true},
                    count * out_area, w.patch(), outputs, {patches, w.patch()});
    parallel_ranges(count * in_area, w.channels, [&](int64_t first, int64_t end) {
      for (int64_t pixel = first; pixel < end; ++pixel) {
        float* out = op.x_gradient.as<float>() + (image * in_area + pixel) * w.channels;
        std::fill_n(out, w.channels, 0.0F);
        w.each_output(pixel, [&](int tap, int64_t source) {
          add_scaled(1, patches + (source * taps + tap) * w.channels, out, w.channels);
        });
      }
    });
  }
}

// Calls add(first item, end item, sums) over the tiles or pixels that a filter's gradient sums. Threads share out a
// large filter. A small one has too little to share, so they take at least `least` items each and sum filters of their
// own.
template <class Add>
void add_filter_parts(int64_t items, int64_t least, int64_t size, float* gradient, const Add& add) {
  const int64_t parts = size > 256 * 256 * 9 ? 1 : std::min<int64_t>(std::bit_floor<uint64_t>(items / least), 16);
  if (parts <= 1) return add(0, items, gradient);
  add_parts(parts, size, gradient,
            [&](int64_t part, float* sums) { add(items * part / parts, items * (part + 1) / parts, sums); });
}

template <class Format>
void multiply(Format /*format*/, const op::ConvFilterGrad& op) {
  const math::Window& w = op.forward.window;
  const int64_t outputs = op.forward.outputs;
  float *x = op.forward.x.as<float>(), *dy = op.y_gradient.as<float>(), *gradient = op.filter_gradient.as<float>();
  const int64_t size = outputs * w.patch();
  if (winograd::suits(op.forward)) {
    return add_filter_parts(winograd::tile_count(w), 192, size, gradient, [&](int64_t begin, int64_t end, float* sums) {
      winograd::add_filter_gradient<Format>(w, outputs, x, dy, begin, end, sums);
    });
  }
  const auto add_pixels = [&](int64_t begin, int64_t end, float* sums) {
    for (int64_t start = begin; start < end; start += kMaxDepth) {
      const int64_t count = std::min(kMaxDepth, end - start);
      float* patches = pointwise(w) ? x + start * w.channels : scratch(Slot::kPatches, count * w.patch());
      parallel_ranges(pointwise(w) ? 0 : count, w.patch(), [&](int64_t first, int64_t last) {
        gather_patches(w, x, start + first, start + last, patches + first * w.patch());
      });
      product<Format>({dy + start * outputs, outputs, true}, {patches, w.patch(), true}, outputs, w.patch(), count,
                      {sums, w.patch(), sums});
    }
  };
  add_filter_parts(w.out_pixels(), kMaxDepth / 2, size, gradient, add_pixels);
}

}  // namespace milgrad::cpu::HWY_NAMESPACE
