// Convolution and its gradients: by Winograd where it suits, and otherwise as a product with gathered patches.
namespace milgrad::cpu::HWY_NAMESPACE {

// A transformer's patch filters, which have a long stride, stay in float32. Their terms mostly cancel on smooth tissue,
// so int16's rounding would be large beside the result, and they are only 1 % of its work.
inline bool worth_packing(const op::Conv& op) {
  return op.window.patch() >= kLeastInt16Extent && op.window.stride <= 2;
}
inline bool worth_packing(const op::ConvInputGrad& op) { return worth_packing(op.forward); }
inline bool worth_packing(const op::ConvFilterGrad& op) { return worth_packing(op.forward); }

inline bool pointwise(const math::Window& w) { return w.size == 1 && w.stride == 1 && w.pad == 0; }

// Writes the patch of each output pixel in [first, end). The taps of one filter row lie side by side in the image.
HWY_NOINLINE void gather_patches(const math::Window w, const float* x, int64_t first, int64_t end, float* out) {
  const int64_t out_width = w.out_width();
  const int64_t out_height = w.out_height();
  const int64_t patch_row = w.size * w.channels;
  const int64_t image_row = w.width * w.channels;
  // These follow the pixel by counting, which spares each its divisions.
  int64_t out_x = first % out_width;
  int64_t out_y = first / out_width % out_height;
  int64_t image = first / out_width / out_height;
  for (int64_t pixel = first; pixel < end; ++pixel) {
    const int64_t left = out_x * w.stride - w.pad;
    const int64_t top = out_y * w.stride - w.pad;
    // Of each row of the patch, `skip` values lie left of the image, and the next `count` inside it.
    const int64_t skip = std::max<int64_t>(-left, 0) * w.channels;
    const int64_t count = std::min(w.size, w.width - left) * w.channels - skip;
    const bool meets_padding = count < patch_row || top < 0 || top + w.size > w.height;
    if (meets_padding) std::fill_n(out, w.patch(), 0.0F);
    const int64_t first_y = std::max<int64_t>(top, 0);
    const float* from = x + (image * w.height + first_y) * image_row + left * w.channels + skip;
    float* to = out + (first_y - top) * patch_row + skip;
    for (int64_t rows_left = std::min(top + w.size, w.height) - first_y; rows_left > 0; --rows_left) {
      // The last vector overlaps the one before, which is quicker than a mask.
      const int64_t last = std::max<int64_t>(count - kLanes, 0);
      for (int64_t j = 0; j < last; j += kLanes) store(load(from + j), to + j);
      store(load(from + last, count), to + last, count);
      from += image_row;
      to += patch_row;
    }

    out += w.patch();
    ++out_x;
    if (out_x < out_width) continue;
    out_x = 0;
    ++out_y;
    if (out_y < out_height) continue;
    out_y = 0;
    ++image;
  }
}

template <class Format>
void convolve_by_winograd(const op::Conv& op, Source filter, const Epilogue& epilogue) {
  const math::Window& w = op.window;
  const bool filter_is_larger = op.cache == nullptr && winograd::tile_count(w) < op.outputs;
  if (filter_is_larger && op.outputs >= kPanelWidth * available_threads()) {
    winograd::convolve_by_panels<Format>(w, op.x.as<float>(), filter, op.outputs, epilogue);
    return;
  }
  winograd::Weights<Format> weights{w.channels, op.outputs};
  pack_weights(filter, op.cache, weights);
  winograd::convolve(w, op.x.as<float>(), weights, epilogue);
}

enum class ConvAim {
  kSpeed,
  kLeastRounding,  // No Winograd, and short sums.
};

template <class Format>
void convolve(const op::Conv& op, ConvAim aim) {
  constexpr int64_t kShortDepth = 128;
  const math::Window& w = op.window;
  const Source filter{op.filter.as<float>(), w.patch()};
  const Epilogue epilogue{.out = op.y.as<float>(),
                          .stride = op.outputs,
                          .addend = op.residual.as<float>(),
                          .bias = op.bias.as<float>(),
                          .relu = op.relu};
  if (aim == ConvAim::kSpeed && winograd::suits(op)) {
    convolve_by_winograd<Format>(op, filter, epilogue);
    return;
  }
  Packed<Format> weights{.lines = op.outputs,
                         .depth = w.patch(),
                         .width = kPanelWidth,
                         .most_depth = aim == ConvAim::kSpeed ? kMaxDepth : kShortDepth};
  pack_weights(filter, op.cache, weights);
  parallel_blocks(w.out_pixels(), op.outputs, w.patch(), [&](const OutputBlock& block) {
    const Source pixels{op.x.as<float>(), w.channels};
    const Epilogue block_epilogue = epilogue.from(block.row, block.column);
    if (pointwise(w)) {  // Each pixel is its own patch.
      multiply_rows(pixels.from(block.row, 0), block.rows(), weights, block.column, block.end_column, block_epilogue,
                    /*next=*/pixels.from(block.end_row, 0));
      return;
    }
    float* patches = scratch(Slot::kPatches, block.rows() * w.patch());
    gather_patches(w, pixels.data, block.row, block.end_row, patches);
    multiply_rows({patches, w.patch()}, block.rows(), weights, block.column, block.end_column, block_epilogue);
  });
}

// Rounding in the forward pass flips ReLUs, and each flip changes a whole term of the gradient. Training in float32
// therefore uses Winograd only in the backward pass.
template <class Format>
void multiply(Format /*format*/, const op::Conv& op) {
  const bool trains_in_float32 = !Format::kScaled && op.cache == nullptr;
  convolve<Format>(op, trains_in_float32 ? ConvAim::kLeastRounding : ConvAim::kSpeed);
}

// At stride 1, the input's gradient is a convolution of the output's, with the filter turned half round and its inputs
// and outputs exchanged.
template <class Format>
void input_gradient_by_convolution(const op::ConvInputGrad& op) {
  const math::Window& w = op.forward.window;
  const int64_t outputs = op.forward.outputs;
  const int64_t taps = w.size * w.size;
  const float* filter = op.forward.filter.as<float>();
  float* flipped = scratch(Slot::kFlipped, outputs * w.patch());
  parallel_for(math::ceil_div(w.channels, kLanes), [&](int64_t vector) {
    const int64_t channel = vector * kLanes;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t opposite_tap = taps - 1 - tap;
      transpose(filter + tap * w.channels + channel, w.patch(), outputs, std::min(kLanes, w.channels - channel),
                flipped + (channel * taps + opposite_tap) * outputs, taps * outputs);
    }
  });
  const math::Window back{.images = w.images,
                          .height = w.out_height(),
                          .width = w.out_width(),
                          .channels = outputs,
                          .size = w.size,
                          .stride = 1,
                          .pad = w.size - 1 - w.pad};
  convolve<Format>({back, w.channels, op.y_gradient, {flipped}, op.x_gradient}, ConvAim::kSpeed);
}

// Computes the gradient of every patch, a few images at a time. Each input pixel then sums the patches that hold it.
template <class Format>
void input_gradient_by_patches(const op::ConvInputGrad& op) {
  constexpr int64_t kPatchFloatsAtOnce = 1 << 20;
  const math::Window& w = op.forward.window;
  const int64_t outputs = op.forward.outputs;
  const int64_t taps = w.size * w.size;
  const int64_t in_area = w.height * w.width;
  const int64_t out_area = w.out_height() * w.out_width();
  const int64_t images_at_once = std::max<int64_t>(1, kPatchFloatsAtOnce / (out_area * w.patch()));
  const Source filter{.data = op.forward.filter.as<float>(), .stride = w.patch(), .depth_major = true};
  for (int64_t image = 0; image < w.images; image += images_at_once) {
    const int64_t count = std::min(images_at_once, w.images - image);
    const Source y_gradient{op.y_gradient.as<float>() + image * out_area * outputs, outputs};
    float* patches = scratch(Slot::kPatches, count * out_area * w.patch());
    product<Format>(y_gradient, filter, count * out_area, w.patch(), outputs, {.out = patches, .stride = w.patch()});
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

template <class Format>
void multiply(Format /*format*/, const op::ConvInputGrad& op) {
  const math::Window& w = op.forward.window;
  if (w.stride == 1 && w.pad < w.size) {
    input_gradient_by_convolution<Format>(op);
  } else {
    input_gradient_by_patches<Format>(op);
  }
}

// Calls add(first item, end item, sums) over the tiles or pixels that a filter's gradient sums. Threads share out a
// large filter. A small one has too little to share, so they take at least `least` items each and sum filters of their
// own.
template <class Add>
void add_filter_parts(int64_t items, int64_t least, int64_t size, float* gradient, const Add& add) {
  constexpr int64_t kLargestSmallFilter = 256 * 256 * 3 * 3;
  constexpr int64_t kMostParts = 16;
  const int64_t parts = std::min<int64_t>(std::bit_floor<uint64_t>(items / least), kMostParts);
  if (size > kLargestSmallFilter || parts <= 1) {
    add(0, items, gradient);
    return;
  }
  add_parts(parts, size, gradient,
            [&](int64_t part, float* sums) { add(items * part / parts, items * (part + 1) / parts, sums); });
}

template <class Format>
void multiply(Format /*format*/, const op::ConvFilterGrad& op) {
  constexpr int64_t kLeastTilesAPart = 192;
  constexpr int64_t kLeastPixelsAPart = kMaxDepth / 2;
  const math::Window& w = op.forward.window;
  const int64_t outputs = op.forward.outputs;
  const int64_t size = outputs * w.patch();
  const float* x = op.forward.x.as<float>();
  const float* dy = op.y_gradient.as<float>();
  float* gradient = op.filter_gradient.as<float>();
  if (winograd::suits(op.forward)) {
    const auto add_tiles = [&](int64_t begin, int64_t end, float* sums) {
      winograd::add_filter_gradient<Format>(w, outputs, x, dy, begin, end, sums);
    };
    add_filter_parts(winograd::tile_count(w), kLeastTilesAPart, size, gradient, add_tiles);
    return;
  }
  const auto patches_of = [&](int64_t start, int64_t count) -> const float* {
    if (pointwise(w)) return x + start * w.channels;
    float* patches = scratch(Slot::kPatches, count * w.patch());
    parallel_ranges(count, w.patch(), [&](int64_t first, int64_t end) {
      gather_patches(w, x, start + first, start + end, patches + first * w.patch());
    });
    return patches;
  };
  // gradient += dyᵀ patches, with the pixels as the depth.
  const auto add_pixels = [&](int64_t begin, int64_t end, float* sums) {
    for (int64_t start = begin; start < end; start += kMaxDepth) {
      const int64_t count = std::min(kMaxDepth, end - start);
      const Source y_gradient{.data = dy + start * outputs, .stride = outputs, .depth_major = true};
      const Source patches{.data = patches_of(start, count), .stride = w.patch(), .depth_major = true};
      product<Format>(y_gradient, patches, outputs, w.patch(), count,
                      {.out = sums, .stride = w.patch(), .addend = sums});
    }
  };
  add_filter_parts(w.out_pixels(), kLeastPixelsAPart, size, gradient, add_pixels);
}

}  // namespace milgrad::cpu::HWY_NAMESPACE
