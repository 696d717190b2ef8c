// bench_slide [--benchmark_filter=...] [SLIDE]: reading is timed on SLIDE, or else on a generated one.
#include <benchmark/benchmark.h>
#include <sys/resource.h>
#include <unistd.h>

#include <numbers>

#include "milgrad/engine/random.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/annotation_formats.h"
#include "milgrad/tools/slide/annotations.h"
#include "milgrad/tools/slide/macenko.h"
#include "milgrad/tools/slide/synthetic.h"
#include "milgrad/tools/slide/tissue.h"

namespace milgrad {
namespace {

std::filesystem::path scratch, timed_slide;

enum class Decoder { kDirect, kOpenSlide };

// Each pass opens the slide anew, so that no cache outlives it.
void read_tiles(benchmark::State& state, double reduction, Decoder decoder) {
  constexpr size_t kMostTiles = 1024;
  const SlideOptions options{.missing_mpp = 0.5, .direct = decoder == Decoder::kDirect};
  const Slide slide(timed_slide, options);
  const Tiling tiling = tiling_at_mpp(slide, slide.mpp() * reduction, 256);
  std::vector<Point> tiles = tissue_tiles(slide, find_tissue(slide), tiling);
  tiles.resize(std::min(tiles.size(), kMostTiles));
  std::vector<uint8_t> pixels(size_t{3} * 256 * 256);
  for ([[maybe_unused]] auto pass : state) {
    const Slide fresh(timed_slide, options);
    TileReader reader(fresh, tiling);
    for (const Point& tile : tiles) reader.read({&tile, 1}, pixels.data());
    state.counters["decoded_a_tile"] = 1.0 * reader.decoded_tiles() / tiles.size();
  }
  state.SetItemsProcessed(state.iterations() * std::ssize(tiles));
}
BENCHMARK_CAPTURE(read_tiles, as_stored, 1, Decoder::kDirect);
BENCHMARK_CAPTURE(read_tiles, as_stored_openslide, 1, Decoder::kOpenSlide);
BENCHMARK_CAPTURE(read_tiles, halved, 2, Decoder::kDirect);
BENCHMARK_CAPTURE(read_tiles, halved_openslide, 2, Decoder::kOpenSlide);
BENCHMARK_CAPTURE(read_tiles, reduced_2_2, 2.2, Decoder::kDirect);

Image tissue_tile(int size) {
  const Slide slide(timed_slide, {.missing_mpp = 0.5});
  return TileReader(slide, tiling_at_level(slide, 0, size)).read({slide.width() / 2, slide.height() / 2});
}

void resample_to_256(benchmark::State& state) {
  const Image source = tissue_tile(static_cast<int>(state.range(0)));
  const AxisFilter filter(source.width, 256);
  Image tile(256, 256);
  for ([[maybe_unused]] auto pass : state) resample(source, filter, filter, tile.pixels.data());
}
BENCHMARK(resample_to_256)->Arg(270)->Arg(512)->Arg(563);

void macenko_224(benchmark::State& state) {
  const Image source = tissue_tile(224);
  for ([[maybe_unused]] auto pass : state) {
    Image tile = source;
    require(normalise_stains(tile.pixels), "the slide's middle has no tissue to normalise");
  }
}
BENCHMARK(macenko_224);

// From the file: 100,000 tiles against one ragged outline of 50,000 vertices.
void label_tiles(benchmark::State& state, double min_coverage) {
  Random random(1);
  constexpr int kVertices = 50'000, kLobes = 40;
  constexpr double kCentre = 40'000, kRadius = 30'000, kLobeHeight = 9'000, kJitter = 15;
  DrawnShape shape{"Tumor", {Outline(kVertices)}};
  for (int i = 0; i < kVertices; ++i) {
    const double angle = 2 * std::numbers::pi * i / kVertices;
    const double radius = kRadius + kLobeHeight * std::sin(kLobes * angle);
    shape.outlines[0][i] = {kCentre + radius * std::cos(angle) + random.uniform(-kJitter, kJitter),
                            kCentre + radius * std::sin(angle) + random.uniform(-kJitter, kJitter)};
  }
  write_asap(scratch / "tumour.xml", {&shape, 1});
  const std::vector<Point> tiles = tile_grid(400 * 256, 250 * 256, 256, [](Point) { return true; });
  for ([[maybe_unused]] auto pass : state) {
    benchmark::DoNotOptimize(read_region(scratch / "tumour.xml").label_tiles(tiles, 256, min_coverage));
  }
}
BENCHMARK_CAPTURE(label_tiles, by_centre, 0)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(label_tiles, by_coverage, 0.5)->Unit(benchmark::kMillisecond);

// A square of tiles, against a comb with a tooth in each column. Every row of tiles meets every tooth.
void label_comb(benchmark::State& state) {
  constexpr int64_t kExtent = 256;
  const int64_t side = state.range(0) * kExtent;
  Outline comb;
  for (int64_t x = 0; x < side; x += kExtent) {
    comb.push_back({1.0 * x, 0});
    comb.push_back({x + kExtent / 2.0, 1.0 * side});
  }
  comb.push_back({1.0 * side, -1});
  const Region region({comb});
  const std::vector<Point> tiles = tile_grid(side, side, kExtent, [](Point) { return true; });
  for ([[maybe_unused]] auto pass : state) benchmark::DoNotOptimize(region.label_tiles(tiles, kExtent, 0.5));
  state.counters["tiles"] = tiles.size();
}
BENCHMARK(label_comb)->Arg(100)->Arg(316)->Arg(1000)->Unit(benchmark::kMillisecond);

enum class Levels { kPyramid, kFlat };

// Finds the tissue of a 100,000 x 100,000 slide. The peak is the process's, so run this alone.
void huge_slide(benchmark::State& state, Levels levels) {
  const bool pyramid = levels == Levels::kPyramid;
  write_synthetic_slide(scratch / "huge.tiff",
                        {.tissue_tiles = 5'000,
                         .pieces = 49,
                         .file = {.width = 100'000, .height = 100'000, .mpp = 0.5, .reduced_levels = pyramid}});
  for ([[maybe_unused]] auto pass : state) {
    const Slide slide(scratch / "huge.tiff");
    const Tissue tissue = find_tissue(slide);
    const std::vector<Point> tiles = tissue_tiles(slide, tissue, tiling_at_mpp(slide, 0.5, 256));
    benchmark::DoNotOptimize(tissue_picture(tissue, tiles, 256));
    state.counters["tiles"] = tiles.size();
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["peak_MB"] = usage.ru_maxrss / 1024.0;
}
BENCHMARK_CAPTURE(huge_slide, pyramid, Levels::kPyramid)
    ->Iterations(1)
    ->MeasureProcessCPUTime()
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(huge_slide, flat, Levels::kFlat)
    ->Iterations(1)
    ->MeasureProcessCPUTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace milgrad

int main(int argc, char** argv) {
  using namespace milgrad;
  benchmark::Initialize(&argc, argv);
  scratch = std::filesystem::temp_directory_path() / fmt::format("milgrad-bench-{}", getpid());
  timed_slide = argc > 1 ? argv[1] : scratch / "slide.tiff";
  if (argc == 1)
    write_synthetic_slide(timed_slide,
                          {.tissue_tiles = 400, .tumor_share = 0.3, .file = {.mpp = 0.5, .tile_size = 240}});
  benchmark::RunSpecifiedBenchmarks();
  std::filesystem::remove_all(scratch);
}
