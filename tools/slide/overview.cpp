#include "milgrad/tools/slide/overview.h"

#include <algorithm>

#include "milgrad/tools/slide/level_reader.h"
#include "milgrad/tools/slide/parallel_jobs.h"
#include "milgrad/tools/slide/resample.h"

namespace milgrad {
namespace {

int pixels_covering(double length, double downsample) {
  constexpr double kMargin = 1e-6;  // Keeps a quotient that should be whole from being rounded up.
  return std::max(1, static_cast<int>(std::ceil(length / downsample - kMargin)));
}

}  // namespace

Overview read_overview(const Slide& slide, double downsample) {
  constexpr int kBlockSide = 768;           // In source pixels.
  constexpr double kLevelTolerance = 1.02;  // A level that is coarser by no more than this will do.
  Image image(pixels_covering(slide.width(), downsample), pixels_covering(slide.height(), downsample));
  const int level = slide.level_for(downsample * kLevelTolerance);
  const double reduction = downsample / slide.levels()[level].downsample;
  const double scale = downsample / LevelReader(slide, level, reduction).downsample();
  const int block = std::max(1, static_cast<int>(kBlockSide / scale));

  run_jobs((image.height + block - 1) / block, [&](int64_t band) {
    LevelReader reader(slide, level, reduction);
    Image source;
    const int64_t y = band * block;
    for (int64_t x = 0; x < image.width; x += block) {
      Image part(std::min<int>(block, image.width - x), std::min<int>(block, image.height - y));
      const Point corner{static_cast<int64_t>(x * scale), static_cast<int64_t>(y * scale)};
      const double dx = x * scale - corner.x;
      const double dy = y * scale - corner.y;
      source.width = pixels_covering(dx + part.width * scale, 1);
      source.height = pixels_covering(dy + part.height * scale, 1);
      source.pixels.resize(size_t{3} * source.width * source.height);
      reader.read(corner, source.width, source.height, source.pixels.data());
      resample(source, {source.width, part.width, scale, dx}, {source.height, part.height, scale, dy},
               part.pixels.data());
      image.paste({x, y}, part);
    }
  });
  return {std::move(image), downsample};
}

Overview read_thumbnail(const Slide& slide, int side) {
  return read_overview(slide, 1.0 * std::max(slide.width(), slide.height()) / side);
}

Overview rescaled(const Overview& overview, int side) {
  const Image& source = overview.image;
  const double scale = 1.0 * std::max(source.width, source.height) / side;
  Image image(pixels_covering(source.width, scale), pixels_covering(source.height, scale));
  resample(source, {source.width, image.width, scale}, {source.height, image.height, scale}, image.pixels.data());
  return {std::move(image), overview.downsample * scale};
}

}  // namespace milgrad
