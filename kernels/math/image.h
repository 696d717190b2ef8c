#pragma once

#include "milgrad/kernels/math/scalar.h"

namespace milgrad::math {

// A square window that slides over NHWC images: a convolution's or a max pool's.
struct Window {
  int64_t images, height, width, channels;
  int64_t size, stride, pad;

  MILGRAD_FORMULA int64_t out_height() const { return (height + 2 * pad - size) / stride + 1; }
  MILGRAD_FORMULA int64_t out_width() const { return (width + 2 * pad - size) / stride + 1; }
  MILGRAD_FORMULA int64_t out_pixels() const { return images * out_height() * out_width(); }
  MILGRAD_FORMULA int64_t in_pixels() const { return images * height * width; }
  MILGRAD_FORMULA int64_t patch() const { return size * size * channels; }

  // Calls visit(tap, input pixel) for each place of an output pixel's window that is not padding.
  template <class Visit>
  MILGRAD_FORMULA void each_input(int64_t out_pixel, const Visit& visit) const {
    const int pixel = out_pixel, columns = out_width(), rows = out_height();  // 32-bit division is far cheaper.
    const int left = pixel % columns * stride - pad, top = pixel / columns % rows * stride - pad;
    const int64_t image = pixel / columns / rows;
    for (int y = max(top, 0); y < min(top + size, height); ++y) {
      for (int x = max(left, 0); x < min(left + size, width); ++x) {
        visit(static_cast<int>((y - top) * size + x - left), (image * height + y) * width + x);
      }
    }
  }

  // Calls visit(tap, output pixel) for each window that covers an input pixel.
  template <class Visit>
  MILGRAD_FORMULA void each_output(int64_t in_pixel, const Visit& visit) const {
    const int pixel = in_pixel, columns = width, rows = height, step = stride, taps = size;
    const int x = pixel % columns + pad, y = pixel / columns % rows + pad;
    const int out_rows = out_height(), out_columns = out_width();
    const int64_t image = pixel / columns / rows;
    for (int oy = min(y / step, out_rows - 1); oy >= 0 && y - oy * step < taps; --oy) {
      for (int ox = min(x / step, out_columns - 1); ox >= 0 && x - ox * step < taps; --ox) {
        visit((y - oy * step) * taps + x - ox * step, (image * out_rows + oy) * out_columns + ox);
      }
    }
  }
};

// The rows or columns that one cell of an adaptive pool averages, by PyTorch's rule. Cells may overlap.
struct Span {
  int first, end;

  MILGRAD_FORMULA Span(int cell, int cells, int extent)
      : first(cell * extent / cells), end(((cell + 1) * extent + cells - 1) / cells) {}
  MILGRAD_FORMULA int size() const { return end - first; }
};

constexpr double kNormEpsilon = 1e-5;
constexpr double kNormMomentum = 0.1;

// One channel of batch normalisation, or one row of layer normalisation.
template <class T>
struct Norm {
  T mean, inverse_deviation;

  // From Σ(x − shift) and Σ(x − shift)². Any value of the channel, as the shift, avoids cancellation. The batch is
  // normalised by its biased variance, while the running one is unbiased.
  static MILGRAD_FORMULA Norm measure(T shift, T sum, T squares, int64_t count, T& running_mean, T& running_variance) {
    const T n = count, offset = sum / n, variance = max(squares / n - offset * offset, T{0});
    running_mean += static_cast<T>(kNormMomentum) * (shift + offset - running_mean);
    running_variance += static_cast<T>(kNormMomentum) * (variance * n / max(n - 1, T{1}) - running_variance);
    return {shift + offset, 1 / std::sqrt(variance + static_cast<T>(kNormEpsilon))};
  }
  MILGRAD_FORMULA T standard(T x) const { return (x - mean) * inverse_deviation; }
  // The two means are of the gradient and of gradient·standard(x).
  MILGRAD_FORMULA T input_gradient(T x, T gradient, T gain, T mean_gradient, T mean_product) const {
    return gain * inverse_deviation * (gradient - mean_gradient - standard(x) * mean_product);
  }
};

}  // namespace milgrad::math
