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
  return read_overview(slide, downsample, {.size = {slide.width(), slide.height()}});
}

Overview read_overview(const Slide& slide, double downsample, const SlidePart& part) {
  constexpr int kBlockSide = 768;           // In source pixels.
  constexpr double kLevelTolerance = 1.02;  // A level that is coarser by no more than this will do.
  Image image(pixels_covering(part.size.x, downsample), pixels_covering(part.size.y, downsample));
  const int level = slide.level_for(downsample * kLevelTolerance);
  const double reduction = downsample / slide.levels()[level].downsample;
  const double scale = downsample / LevelReader(slide, level, reduction).downsample();
  const int block = std::max(1, static_cast<int>(kBlockSide / scale));

  run_jobs((image.height + block - 1) / block, [&](int64_t band) {
    LevelReader reader(slide, level, reduction);
    Image source;
    const int64_t y = band * block;
    for (int64_t x = 0; x < image.width; x += block) {
      Image piece(std::min<int>(block, image.width - x), std::min<int>(block, image.height - y));
      const double left = (part.corner.x / downsample + x) * scale;
      const double top = (part.corner.y / downsample + y) * scale;
      const Point corner{static_cast<int64_t>(left), static_cast<int64_t>(top)};
      const double dx = left - corner.x;
      const double dy = top - corner.y;
      source.width = pixels_covering(dx + piece.width * scale, 1);
      source.height = pixels_covering(dy + piece.height * scale, 1);
      source.pixels.resize(size_t{3} * source.width * source.height);
      reader.read(corner, source.width, source.height, source.pixels.data());
      resample(source, {source.width, piece.width, scale, dx}, {source.height, piece.height, scale, dy},
               piece.pixels.data());
      image.paste({x, y}, piece);
    }
  });
  return {std::move(image), downsample, part.corner};
}

Overview read_thumbnail(const Slide& slide, int side) {
  return read_overview(slide, 1.0 * std::max(slide.width(), slide.height()) / side);
}

Overview rescaled(const Overview& overview, int side) {
  const Image& source = overview.image;
  const double scale = 1.0 * std::max(source.width, source.height) / side;
  Image image(pixels_covering(source.width, scale), pixels_covering(source.height, scale));
  resample(source, {source.width, image.width, scale}, {source.height, image.height, scale}, image.pixels.data());
  return {std::move(image), overview.downsample * scale, overview.origin};
}

Overview cropped(const Overview& overview, double downsample, const SlidePart& part) {
  Image image(pixels_covering(part.size.x, downsample), pixels_covering(part.size.y, downsample));
  const double scale = downsample / overview.downsample;
  const double left = (part.corner.x - overview.origin.x) / overview.downsample;
  const double top = (part.corner.y - overview.origin.y) / overview.downsample;
  // resample() works through whole rows, so it gets only the columns that it needs, and a neighbour on each side.
  const int last_column = overview.image.width - 1;
  const int first = std::clamp<double>(left - 1, 0, last_column);
  const int last = std::clamp<double>(left + image.width * scale + 1, first, last_column);
  Image strip(last - first + 1, overview.image.height);
  strip.paste({-first, 0}, overview.image);
  resample(strip, {strip.width, image.width, scale, left - first}, {strip.height, image.height, scale, top},
           image.pixels.data());
  // resample() repeats the last pixels, which would look like streaks of tissue.
  const int64_t right = std::llround((overview.image.width - left) / scale);
  const int64_t bottom = std::llround((overview.image.height - top) / scale);
  image.fill({right, 0}, image.width - right, image.height, kWhite);
  image.fill({0, bottom}, image.width, image.height - bottom, kWhite);
  return {std::move(image), downsample, part.corner};
}

}  // namespace milgrad
