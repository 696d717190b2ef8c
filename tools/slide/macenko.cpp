#include "milgrad/tools/slide/macenko.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace milgrad {
namespace {

using Density = std::array<double, 3>;  // Optical density of red, green and blue.

// The intensity of clear glass, the least density of a stained pixel, and the percentiles that stand for extremes.
constexpr double kLight = 240;
constexpr double kMinDensity = 0.15;
constexpr double kLowPercentile = 0.01, kHighPercentile = 0.99;
constexpr std::array<Density, 2> kReferenceStains{{{0.5626, 0.7201, 0.4062}, {0.2159, 0.8012, 0.5581}}};  // H, E
constexpr std::array<double, 2> kReferenceStrengths{1.9705, 1.0308};
constexpr size_t kStainSamples = 4096;         // Enough for a 99th percentile.
constexpr size_t kSampleStep = 2'654'435'761;  // A prime step visits no pixel twice, and favours no column.

// A tile is left as it is unless it has this much stain, of two kinds.
constexpr size_t kLeastStainedSamples = 16;
constexpr size_t kMostSamplesAStainedOne = 50;
constexpr double kMostStainOverlap = 0.9995;  // The cosine between the two stains.
constexpr double kLeastStrength = 0.05;

double inner(const Density& a, const Density& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

Density combine(double a, const Density& u, double b, const Density& v) {
  return {a * u[0] + b * v[0], a * u[1] + b * v[1], a * u[2] + b * v[2]};
}

template <class Value>
double percentile_of(const std::vector<Density>& samples, double share, const Value& value) {
  std::vector<double> values(samples.size());
  std::ranges::transform(samples, values.begin(), value);
  const auto nth = values.begin() + std::lround(share * (values.size() - 1));
  std::ranges::nth_element(values, nth);
  return *nth;
}

// The two directions of most variance, by power iteration. A missing direction comes out as NaN.
std::array<Density, 2> principal_plane(const std::vector<Density>& samples) {
  constexpr int kIterations = 64;
  Density mean{};
  for (const Density& sample : samples) mean = combine(1, mean, 1.0 / samples.size(), sample);
  std::array<Density, 3> scatter{};
  for (const Density& sample : samples) {
    const Density centred = combine(1, sample, -1, mean);
    for (int c = 0; c < 3; ++c) scatter[c] = combine(1, scatter[c], centred[c], centred);
  }
  std::array<Density, 2> axes{{{1, 1, 1}, {1, -0.5, -0.3}}};  // First guesses.
  for (int i = 0; i < 2; ++i) {
    for (int step = 0; step < kIterations; ++step) {
      Density next{inner(scatter[0], axes[i]), inner(scatter[1], axes[i]), inner(scatter[2], axes[i])};
      if (i == 1) next = combine(1, next, -inner(next, axes[0]), axes[0]);
      axes[i] = combine(1 / std::sqrt(inner(next, next)), next, 0, next);
    }
  }
  return axes;
}

// Haematoxylin, then eosin: the extreme hues in that plane.
std::array<Density, 2> find_stains(const std::vector<Density>& stained) {
  const std::array<Density, 2> plane = principal_plane(stained);
  if (!std::isfinite(inner(plane[0], plane[1]))) return {};
  const auto angle = [&](const Density& sample) {
    return std::atan2(inner(sample, plane[1]), inner(sample, plane[0]));
  };
  std::array<Density, 2> stains;
  for (int i = 0; i < 2; ++i) {
    const double extreme = percentile_of(stained, i == 0 ? kLowPercentile : kHighPercentile, angle);
    stains[i] = combine(std::cos(extreme), plane[0], std::sin(extreme), plane[1]);
  }
  if (stains[0][0] < stains[1][0]) std::swap(stains[0], stains[1]);
  return stains;
}

}  // namespace

bool normalise_stains(std::span<uint8_t> pixels) {
  std::array<double, 256> density_of{};
  for (int value = 0; value < 256; ++value) density_of[value] = -std::log((value + 1) / kLight);
  std::vector<Density> samples, stained;
  const size_t count = pixels.size() / 3;
  for (size_t n = 0; n < std::min(count, kStainSamples); ++n) {
    const size_t i = 3 * (n * kSampleStep % count);
    samples.push_back({density_of[pixels[i]], density_of[pixels[i + 1]], density_of[pixels[i + 2]]});
    if (std::ranges::min(samples.back()) >= kMinDensity) stained.push_back(samples.back());
  }
  if (stained.size() < std::max<size_t>(kLeastStainedSamples, samples.size() / kMostSamplesAStainedOne)) return false;

  const std::array<Density, 2> stains = find_stains(stained);
  const double overlap = inner(stains[0], stains[1]);
  if (!(overlap > 0 && overlap < kMostStainOverlap)) return false;

  // Unmixing by least squares, rescaling and mixing again is one linear map of the densities.
  std::array<Density, 3> map{};
  for (int i = 0; i < 2; ++i) {
    const Density unmix =
        combine(1 / (1 - overlap * overlap), stains[i], overlap / (overlap * overlap - 1), stains[1 - i]);
    const double strength =
        percentile_of(samples, kHighPercentile, [&](const Density& sample) { return inner(sample, unmix); });
    if (!(strength > kLeastStrength)) return false;
    for (int c = 0; c < 3; ++c) {
      map[c] = combine(1, map[c], kReferenceStains[i][c] * kReferenceStrengths[i] / strength, unmix);
    }
  }

  // The exponential of that sum is a product of one factor for each input channel, so tables replace it.
  constexpr double kMostExponent = 200;  // Three such factors still fit in a double.
  std::array<std::array<Density, 256>, 3> factors;
  for (int in = 0; in < 3; ++in) {
    for (int value = 0; value < 256; ++value) {
      for (int c = 0; c < 3; ++c) {
        factors[in][value][c] = std::exp(std::clamp(-map[c][in] * density_of[value], -kMostExponent, kMostExponent));
      }
    }
  }
  for (size_t i = 0; i + 2 < pixels.size(); i += 3) {
    const Density &red = factors[0][pixels[i]], &green = factors[1][pixels[i + 1]], &blue = factors[2][pixels[i + 2]];
    for (int c = 0; c < 3; ++c)
      pixels[i + c] = static_cast<uint8_t>(std::min(kLight * red[c] * green[c] * blue[c], 255.0));
  }
  return true;
}

}  // namespace milgrad
