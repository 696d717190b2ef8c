#include <benchmark/benchmark.h>
#include <unistd.h>

#include "milgrad/engine/random.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/classes.h"
#include "milgrad/tools/cohort/splits.h"
#include "milgrad/tools/features/feature_file.h"
#include "milgrad/tools/metrics/correlation.h"
#include "milgrad/tools/metrics/metrics.h"
#include "milgrad/tools/metrics/survival_curves.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

std::filesystem::path scratch_file() {
  return std::filesystem::temp_directory_path() / fmt::format("milgrad-bench-{}", getpid());
}

// A bag of N × 1024 from the page cache, with the check for NaN.
void load_features(benchmark::State& state) {
  constexpr int64_t kWidth = 1024;
  std::vector<float> values(state.range(0) * kWidth, 1);
  const std::vector<TileCorner> corners(state.range(0));
  write_features(scratch_file(), {.width = kWidth}, [&](const AppendTiles& append) { append(values, corners); });
  for ([[maybe_unused]] auto step : state) read_features(scratch_file(), values);
  state.SetBytesProcessed(state.iterations() * std::ssize(values) * sizeof(float));
  std::filesystem::remove(scratch_file());
}
BENCHMARK(load_features)->Arg(1000)->Arg(10000)->Arg(100000)->Unit(benchmark::kMillisecond);

void label_split_and_audit(benchmark::State& state) {
  constexpr size_t kSlidesAPatient = 2, kSites = 20, kClasses = 3;
  std::string table = "case_id,slide_id,site,label\n";
  std::vector<InputFile> inputs(state.range(0));
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].id = fmt::format("slide_{}", i);
    const size_t patient = i / kSlidesAPatient;
    table += fmt::format("{},{},{},{}\n", patient, inputs[i].id, patient % kSites, patient % kClasses);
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
BENCHMARK(metrics_with_intervals)->Arg(1000)->Arg(10000)->Arg(100000)->Unit(benchmark::kMillisecond)->UseRealTime();

void time_intervals(benchmark::State& state, bool survival) {
  std::vector<double> predicted, truth;
  std::vector<FollowUp> patients;
  Random random(0);
  for (int64_t i = 0; i < state.range(0); ++i) {
    predicted.push_back(random.normal());
    truth.push_back(std::exp(random.normal() - predicted.back()));
    patients.push_back({truth.back(), random.uniform() < 0.6});
  }
  const Resampling how{number_patients({}, truth.size())};
  for ([[maybe_unused]] auto step : state)
    benchmark::DoNotOptimize(resample_patients(
        survival ? concordance_measure(predicted, patients) : regression_measure(predicted, truth), how));
}
BENCHMARK_CAPTURE(time_intervals, number, false)
    ->Arg(1000)
    ->Arg(10000)
    ->Arg(100000)
    ->Unit(benchmark::kMillisecond)
    ->UseRealTime();
BENCHMARK_CAPTURE(time_intervals, survival, true)
    ->Arg(1000)
    ->Arg(10000)
    ->Arg(100000)
    ->Unit(benchmark::kMillisecond)
    ->UseRealTime();

}  // namespace
}  // namespace milgrad

BENCHMARK_MAIN();
