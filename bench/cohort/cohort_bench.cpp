#include <benchmark/benchmark.h>
#include <unistd.h>

#include "milgrad/engine/random.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/classes.h"
#include "milgrad/tools/cohort/splits.h"
#include "milgrad/tools/features/feature_file.h"
#include "milgrad/tools/metrics/metrics.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

std::filesystem::path scratch_file() {
  return std::filesystem::temp_directory_path() / fmt::format("milgrad-bench-{}", getpid());
}

// A bag of N × 1024 from the page cache, with the check for NaN.
void load_features(benchmark::State& state) {
  std::vector<float> values(state.range(0) * 1024, 1);
  const std::vector<TileCorner> corners(state.range(0));
  write_features(scratch_file(), {.width = 1024}, [&](const AppendTiles& append) { append(values, corners); });
  for ([[maybe_unused]] auto step : state) read_features(scratch_file(), values);
  state.SetBytesProcessed(state.iterations() * std::ssize(values) * 4);
  std::filesystem::remove(scratch_file());
}
BENCHMARK(load_features)->Arg(1000)->Arg(10000)->Arg(100000)->Unit(benchmark::kMillisecond);

void label_split_and_audit(benchmark::State& state) {
  std::string table = "case_id,slide_id,site,label\n";
  std::vector<InputFile> inputs(state.range(0));
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].id = fmt::format("slide_{}", i);
    table += fmt::format("{},{},{},{}\n", i / 2, inputs[i].id, i / 2 % 20, i / 2 % 3);
  }
  write_whole(scratch_file(), table);
  for ([[maybe_unused]] auto step : state) {
    const Cohort cohort = read_cohort({scratch_file()}, inputs);
    benchmark::DoNotOptimize(make_folds(cohort, 5, 0));
    benchmark::DoNotOptimize(audit_shortcuts(cohort, {}));
  }
  std::filesystem::remove(scratch_file());
}
BENCHMARK(label_split_and_audit)->Arg(1000)->Arg(10000)->Arg(100000)->Unit(benchmark::kMillisecond);

void metrics_with_intervals(benchmark::State& state) {
  ScoredSlides slides;
  Random random(0);
  for (int64_t i = 0; i < state.range(0); ++i) {
    const double probability = random.uniform();
    slides.probabilities.insert(slides.probabilities.end(), {1 - probability, probability});
    slides.labels.push_back(random.uniform() < probability);
  }
  for ([[maybe_unused]] auto step : state) benchmark::DoNotOptimize(classification_metrics(slides, 0.5));
}
BENCHMARK(metrics_with_intervals)->Arg(1000)->Arg(10000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace milgrad

BENCHMARK_MAIN();
