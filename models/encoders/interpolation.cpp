#include "milgrad/models/encoders/interpolation.h"

#include <algorithm>
#include <cmath>

namespace milgrad {
namespace {

constexpr int kWeightBits = 22;
constexpr int32_t kHalfLevel = 1 << (kWeightBits - 1);

constexpr double kPlainCubicSlope = -0.75, kSmoothCubicSlope = -0.5;  // PyTorch's and Pillow's.

// Keys's cubic, whose slope at 1 is `a`.
double cubic(double x, double a) {
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

uint8_t to_level(int32_t sum) { return std::clamp(sum >> kWeightBits, 0, 255); }

}  // namespace

Taps::Taps(Interpolation kind, int inputs, int outputs) : first(outputs), weights(outputs) {
  const bool plain = kind == Interpolation::kPlainBicubic;
  const double scale = 1.0 * inputs / outputs, stretch = plain ? 1 : std::max(scale, 1.0);
  const double reach = (kind == Interpolation::kBilinear ? 1 : 2) * stretch;
  for (int i = 0; i < outputs; ++i) {
    const double centre = (i + 0.5) * scale;
    const int low = std::floor(centre - reach + 0.5), high = std::floor(centre + reach + 0.5);
    first[i] = std::max(low, 0);
    weights[i].resize(std::min(high, inputs) - first[i]);
    double total = 0;
    for (int j = low; j < high; ++j) {
      const int source = std::clamp(j, 0, inputs - 1);  // The plain one repeats the edge. The others leave it out.
      if (source != j && !plain) continue;
      const double x = std::abs(j + 0.5 - centre) / stretch;
      const double weight = kind == Interpolation::kBilinear ? std::max(1 - x, 0.0)
                                                             : cubic(x, plain ? kPlainCubicSlope : kSmoothCubicSlope);
      weights[i][source - first[i]] += weight;
      total += weight;
    }
    for (double& weight : weights[i]) weight /= total;
  }
}

TileResizer::TileResizer(Interpolation kind, int tile_size, int resize, int crop)
    : size_(tile_size), crop_(crop), first_(crop), weights_(crop), narrowed_(3 * tile_size * crop), sums_(3 * crop) {
  const Taps taps(kind, tile_size, resize);
  for (int i = 0; i < crop; ++i) {
    const int kept = (resize - crop) / 2 + i;
    first_[i] = taps.first[kept];
    for (const double weight : taps.weights[kept]) {
      const auto fixed = static_cast<int32_t>(std::lround(weight * (1 << kWeightBits)));
      if (fixed == 0 && weights_[i].empty()) {
        ++first_[i];
      } else {
        weights_[i].push_back(fixed);
      }
    }
    while (weights_[i].back() == 0) weights_[i].pop_back();
  }
}

void TileResizer::operator()(const uint8_t* tile, uint8_t* out) {
  const int row = 3 * crop_;
  for (int y = 0; y < size_; ++y) {
    for (int x = 0; x < crop_; ++x) {
      int32_t rgb[3] = {kHalfLevel, kHalfLevel, kHalfLevel};
      const uint8_t* source = tile + 3 * (y * size_ + first_[x]);
      for (const int32_t weight : weights_[x]) {
        for (int32_t& sum : rgb) sum += weight * *source++;
      }
      std::transform(rgb, rgb + 3, &narrowed_[y * row + 3 * x], to_level);
    }
  }
  for (int y = 0; y < crop_; ++y) {
    std::ranges::fill(sums_, kHalfLevel);
    const uint8_t* source = &narrowed_[first_[y] * row];
    for (const int32_t weight : weights_[y]) {
      for (int32_t& sum : sums_) sum += weight * *source++;
    }
    std::ranges::transform(sums_, out + y * row, to_level);
  }
}

}  // namespace milgrad
