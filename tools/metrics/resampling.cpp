#include "milgrad/tools/metrics/resampling.h"

#include <algorithm>
#include <numeric>

#include "milgrad/engine/random.h"
#include "milgrad/models/statistics.h"
#include "milgrad/tools/slide/parallel_jobs.h"

namespace milgrad {
namespace {

std::vector<int> drawn_weights(const std::vector<int>& patients, int patient_count, Random random) {
  std::vector<int> draws(patient_count);
  for (int draw = 0; draw < patient_count; ++draw) {
    const int64_t patient = random.below(patient_count);
    ++draws[patient];
  }
  std::vector<int> weights(patients.size());
  std::ranges::transform(patients, weights.begin(), [&](int patient) { return draws[patient]; });
  return weights;
}

Estimate percentile_interval(double whole, std::vector<double> samples) {
  constexpr double kLowQuantile = 0.025;
  constexpr double kHighQuantile = 0.975;
  std::erase_if(samples, [](double sample) { return std::isnan(sample); });
  if (samples.empty() || std::isnan(whole)) return {whole, NAN, NAN};
  // Resampling adds noise, which raises an error such as the calibration's. Its interval must still hold it.
  return {whole, std::min(whole, quantile(samples, kLowQuantile)), std::max(whole, quantile(samples, kHighQuantile))};
}

}  // namespace

std::vector<int> number_patients(const std::vector<std::string>& names, size_t rows) {
  std::vector<int> numbers(rows);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::map<std::string_view, int> by_name;
  for (const std::string& patient : names) by_name.try_emplace(patient);
  int next = 0;
  for (auto& [name, number] : by_name) {
    number = next;
    ++next;
  }
  for (size_t i = 0; i < names.size(); ++i) numbers[i] = by_name[names[i]];
  return numbers;
}

Estimates resample_patients(const Measure& measure, const Resampling& how) {
  const int patient_count = how.patients.empty() ? 0 : std::ranges::max(how.patients) + 1;
  std::vector<std::vector<double>> samples(measure.keys.size(), std::vector<double>(how.resamples));
  run_jobs(how.resamples, [&](int64_t resample) {
    const std::vector<double> values =
        measure.values(drawn_weights(how.patients, patient_count, Random(how.seed).fork(resample)));
    for (size_t figure = 0; figure < values.size(); ++figure) samples[figure][resample] = values[figure];
  });
  const std::vector<double> whole = measure.values(std::vector(how.patients.size(), 1));
  Estimates estimates;
  for (size_t figure = 0; figure < whole.size(); ++figure)
    estimates[measure.keys[figure]] = percentile_interval(whole[figure], samples[figure]);
  return estimates;
}

Measure difference(const Measure& first, const Measure& second) {
  return {first.keys, [first = first.values, second = second.values](std::span<const int> weights) {
            std::vector<double> values = first(weights);
            std::ranges::transform(values, second(weights), values.begin(), std::minus());
            return values;
          }};
}

}  // namespace milgrad
