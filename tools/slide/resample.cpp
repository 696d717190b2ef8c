#include "milgrad/tools/slide/resample.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "milgrad/tools/slide/resample.cpp"
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4)
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace milgrad::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Calls step(tag, i) over [0, count): with whole vectors, then lane by lane.
template <class Lane = float, class Step>
HWY_INLINE void for_each_vector(size_t count, const Step& step) {
  const hn::ScalableTag<Lane> whole;
  size_t i = 0;
  for (; i + hn::Lanes(whole) <= count; i += hn::Lanes(whole)) step(whole, i);
  for (; i < count; ++i) step(hn::CappedTag<Lane, 1>(), i);
}

// Rows are blended first, with full vectors, so that the narrower pass over columns runs once an output row.
// kTaps unrolls both passes; 0 takes the counts from the filters.
template <int kTaps>
void resample_with(const Image& source, const AxisFilter& columns, const AxisFilter& rows, uint8_t* HWY_RESTRICT out) {
  const int row_taps = kTaps != 0 ? kTaps : rows.taps;
  const int column_taps = kTaps != 0 ? kTaps : columns.taps;
  const size_t stride = size_t{3} * source.width;
  const size_t width = columns.first.size();
  // A pixel is handled as four floats, so each buffer has one spare.
  std::vector<float> blended_row(stride + 1), output_row(3 * width + 1);
  float* HWY_RESTRICT blended = blended_row.data();
  float* HWY_RESTRICT output = output_row.data();

  for (size_t y = 0; y < rows.first.size(); ++y) {
    const uint8_t* top = source.at(0, rows.first[y]);
    const float* weights = &rows.weights[y * row_taps];
    for_each_vector(stride, [&](auto d, size_t i) HWY_ATTR {
      const hn::Rebind<uint8_t, decltype(d)> bytes;
      const hn::Rebind<int32_t, decltype(d)> integers;
      auto sum = hn::Zero(d);
      for (int t = 0; t < row_taps; ++t) {
        const auto values = hn::ConvertTo(d, hn::PromoteTo(integers, hn::LoadU(bytes, top + t * stride + i)));
        sum = hn::MulAdd(values, hn::Set(d, weights[t]), sum);
      }
      hn::StoreU(sum, d, blended + i);
    });

    const hn::CappedTag<float, 4> pixel;
    const int* first = columns.first.data();
    const float* across = columns.weights.data();
    for (size_t x = 0; x < width; ++x) {
      for (size_t c = 0; c < 3; c += hn::Lanes(pixel)) {
        auto sum = hn::Zero(pixel);
        for (int t = 0; t < column_taps; ++t) {
          sum = hn::MulAdd(hn::LoadU(pixel, blended + 3 * (first[x] + t) + c), hn::Set(pixel, across[t]), sum);
        }
        hn::StoreU(sum, pixel, output + 3 * x + c);
      }
      across += column_taps;
    }

    for_each_vector(3 * width, [&](auto d, size_t i) HWY_ATTR {
      const hn::Rebind<uint8_t, decltype(d)> bytes;
      hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(hn::LoadU(d, output + i))), bytes, out + i);
    });
    out += 3 * width;
  }
}

void resample_pixels(const Image& source, const AxisFilter& columns, const AxisFilter& rows, uint8_t* out) {
  switch (columns.taps == rows.taps ? rows.taps : 0) {
    case 2: return resample_with<2>(source, columns, rows, out);
    case 3: return resample_with<3>(source, columns, rows, out);
    case 4: return resample_with<4>(source, columns, rows, out);
    default: return resample_with<0>(source, columns, rows, out);
  }
}

void interleave_pixels(const uint8_t* red, const uint8_t* green, const uint8_t* blue, size_t count, uint8_t* out) {
  for_each_vector<uint8_t>(count, [&](auto d, size_t i) HWY_ATTR {
    hn::StoreInterleaved3(hn::LoadU(d, red + i), hn::LoadU(d, green + i), hn::LoadU(d, blue + i), d, out + 3 * i);
  });
}

}  // namespace milgrad::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milgrad {

HWY_EXPORT(resample_pixels);
HWY_EXPORT(interleave_pixels);

AxisFilter::AxisFilter(int source_size, int output_size, double scale, double offset) : first(output_size) {
  const double span = std::min<double>(std::max(scale, 1.0), source_size);
  const auto start = [&](int i) { return std::clamp(offset + (i + 0.5) * scale - span / 2, 0.0, source_size - span); };
  for (int i = 0; i < output_size; ++i) {
    first[i] = static_cast<int>(start(i));
    taps = std::max(taps, std::min(static_cast<int>(std::ceil(start(i) + span)), source_size) - first[i]);
  }
  weights.reserve(first.size() * taps);
  for (int i = 0; i < output_size; ++i) {
    first[i] = std::min(first[i], source_size - taps);
    for (int pixel = first[i]; pixel < first[i] + taps; ++pixel) {
      const double overlap = std::min(pixel + 1.0, start(i) + span) - std::max<double>(pixel, start(i));
      weights.push_back(static_cast<float>(std::max(overlap, 0.0) / span));
    }
  }
}

void resample(const Image& source, const AxisFilter& columns, const AxisFilter& rows, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(resample_pixels)(source, columns, rows, out);
}

void interleave(const uint8_t* red, const uint8_t* green, const uint8_t* blue, size_t count, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(interleave_pixels)(red, green, blue, count, out);
}

Image resized(const Image& source, int width, int height) {
  Image result(width, height);
  resample(source, {source.width, width}, {source.height, height}, result.pixels.data());
  return result;
}

}  // namespace milgrad
#endif
