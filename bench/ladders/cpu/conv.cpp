// A 3×3 convolution of one image [1, side, side, channels] by a filter [channels, 3, 3, channels], on one core. First
// reach the matrix kernel's speed, and then multiply less.
#include <algorithm>

#include "milgrad/bench/ladders/ladder.h"
#include "milgrad/engine/fused_ops.h"
#include "milgrad/kernels/error.h"

namespace milgrad::ladders {
namespace {

math::Window window_of(const Tensor& image) { return {1, image.dim(1), image.dim(2), image.dim(3), 3, 1, 1}; }

// 1. The definition. Each output is one long chain of additions, which the compiler may not reorder into vectors.
Tensors direct_conv(const Tensors& x) {
  const math::Window w = window_of(x[0]);
  const Tensor y = empty_beside(x[0], x[0].shape());
  const float *in = floats(x[0]), *filter = floats(x[1]);
  float* out = floats(y);
  for (int64_t pixel = 0; pixel < w.out_pixels(); ++pixel) {
    for (int64_t o = 0; o < w.channels; ++o) {
      float sum = 0;
      w.each_input(pixel, [&](int tap, int64_t from) {
        for (int64_t c = 0; c < w.channels; ++c)
          sum += in[from * w.channels + c] * filter[(o * 9 + tap) * w.channels + c];
      });
      out[pixel * w.channels + o] = sum;
    }
  }
  return {y};
}

// 2. Write each pixel's patch out as a row (im2col). The convolution is then one matrix product, and inherits that
// kernel's tuning, at the price of a copy nine times the image's size.
Tensors patches_conv(const Tensors& x) {
  const math::Window w = window_of(x[0]);
  const Tensor patches = Tensor::full(x[0].device(), {w.out_pixels(), w.patch()}, 0);
  const float* in = floats(x[0]);
  float* rows = floats(patches);
  for (int64_t pixel = 0; pixel < w.out_pixels(); ++pixel) {
    w.each_input(pixel, [&](int tap, int64_t from) {
      std::copy_n(in + from * w.channels, w.channels, rows + (pixel * 9 + tap) * w.channels);
    });
  }
  return {matmul(patches, x[1].view({w.channels, w.patch()}), Transpose::kSecond)};
}

// out(i, j) = Σ t[i][p] · in(p, q) · t[j][q], over vectors of `count` values. An input of null is padding.
template <int kOut, int kIn, class In, class Out>
void transform_tile(const float (&t)[kOut][kIn], int64_t count, const In& in, const Out& out) {
  for (int to = 0; to < kOut * kOut; ++to) {
    float* sums = out(to / kOut, to % kOut);
    std::fill_n(sums, count, 0);
    for (int from = 0; from < kIn * kIn; ++from) {
      const float weight = t[to / kOut][from / kIn] * t[to % kOut][from % kIn];
      const float* values = weight != 0 ? in(from / kIn, from % kIn) : nullptr;
      if (values == nullptr) continue;
      for (int64_t c = 0; c < count; ++c) sums[c] += weight * values[c];
    }
  }
}

// 3. Winograd's F(2×2, 3×3). In a transformed space, 2×2 outputs take 16 multiplications instead of 36, as 16 matrix
// products. The transforms give much of that back: they are written plainly, and pass four times the image through
// memory.
Tensors winograd_conv(const Tensors& x) {
  constexpr float kInput[4][4] = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}};
  constexpr float kFilter[4][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  constexpr float kOutput[2][4] = {{1, 1, 1, 0}, {0, 1, -1, -1}};
  const int64_t side = x[0].dim(1), n = x[0].dim(3), across = side / 2, tiles = across * across;
  const Tensor filters = empty_beside(x[0], {16, n, n}), inputs = empty_beside(x[0], {16, tiles, n});
  const Tensor y = empty_beside(x[0], x[0].shape());
  const auto pixel = [&](const Tensor& image, int64_t tile, int down, int right) {
    const int64_t row = tile / across * 2 + down, column = tile % across * 2 + right;
    return std::min(row, column) < 0 || std::max(row, column) >= side ? nullptr
                                                                      : floats(image) + (row * side + column) * n;
  };
  for (int64_t o = 0; o < n; ++o) {
    transform_tile(
        kFilter, n, [&](int i, int j) { return floats(x[1]) + ((o * 3 + i) * 3 + j) * n; },
        [&](int i, int j) { return floats(filters) + ((i * 4 + j) * n + o) * n; });
  }
  for (int64_t tile = 0; tile < tiles; ++tile) {
    transform_tile(
        kInput, n, [&](int i, int j) { return pixel(x[0], tile, i - 1, j - 1); },
        [&](int i, int j) { return floats(inputs) + ((i * 4 + j) * tiles + tile) * n; });
  }
  Tensors products(16);
  for (int i = 0; i < 16; ++i)
    products[i] = matmul(inputs.view(i * tiles * n, {tiles, n}), filters.view(i * n * n, {n, n}), Transpose::kSecond);
  for (int64_t tile = 0; tile < tiles; ++tile) {
    transform_tile(
        kOutput, n, [&](int i, int j) { return floats(products[i * 4 + j]) + tile * n; },
        [&](int i, int j) { return pixel(y, tile, i, j); });
  }
  return {y};
}

// 4. kernels/cpu/winograd-inl.h uses F(4×4, 3×3), with a quarter of the multiplications. Its transforms share their
// partial sums, and it takes a few tiles at a time through all three steps while they are in cache.
// In float32 it serves frozen filters. Freezing afresh puts the filter's transform in the time, as in the rung before.
Tensors shipped_conv(const Tensors& x) { return {conv2d(x[0], detach(x[1]).freeze())}; }

}  // namespace

Ladder conv_ladder(int64_t side, int64_t channels) {
  require(side % 2 == 0, "the lower rungs take whole tiles only");
  return {sized("3×3 convolution", {side, side, channels}),
          {{{1, side, side, channels}}, {{channels, 3, 3, channels}}},
          18.0 * side * side * channels * channels,
          4.0 * channels * (2 * side * side + 9 * channels),
          {{"direct loops", direct_conv},
           {"patches and one product", patches_conv},
           {"Winograd 2×2", winograd_conv},
           {"shipped", shipped_conv}}};
}

}  // namespace milgrad::ladders
