#include "milgrad/tools/pipeline/compare.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/pipeline/stored_predictions.h"
#include "milgrad/tools/table/ids.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {
namespace {

struct StoredRun : StoredPredictions {
  std::string name;
};
using KeyedResults = std::map<std::string, SlideResult>;  // By patient or by slide.

StoredPredictions read_compared(const std::filesystem::path& folder, const LabelOptions& labels,
                                std::vector<std::string>& notes) {
  const std::string command = command_that_wrote(folder);
  if (command == "train") {
    StoredPredictions run = StoredPredictions::of_run(folder);
    if (MetricsFile(folder / "metrics.json").validation_chose_epoch())
      notes.push_back(
          fmt::format("{}: its validation patients chose its epochs, which flatters it there; --nested avoids that",
                      folder.string()));
    return run;
  }
  if (command.empty() && exists(folder / "summary.html"))
    fail<UsageError>("{}: holds several targets; give the subfolder of one", folder.string());
  if (command != "predict") fail<UsageError>("{}: not a folder that `train` or `predict` wrote", folder.string());
  if (labels.table.empty()) fail<UsageError>("{}: holds predictions without labels; give --labels", folder.string());
  return StoredPredictions::of_predict(folder, labels);
}

void refuse_other_targets(const std::vector<StoredRun>& runs) {
  const auto subject = [](const ModelInfo& model) {
    return model.has_classes() ? "the classes " + listed(model.classes) : target_tools(model.target).description();
  };
  const ModelInfo& first = runs[0].model;
  for (const StoredRun& run : runs) {
    const bool same_classes = std::ranges::equal(run.model.classes, first.classes, {}, folded, folded);
    if (run.model.target != first.target || (first.has_classes() && !same_classes))
      fail<UsageError>("{} predicts {}, and {} predicts {}", runs[0].name, subject(first), run.name,
                       subject(run.model));
  }
}

// Nothing if too many of the slides are of patients whose labels differ.
std::optional<KeyedResults> keyed_by_patient(StoredRun& run, ScoredSet set) {
  KeyedResults patients;
  size_t covered = 0;
  size_t slides = 0;
  for (const SlideResult& result : run.by_case(set)) {
    slides += result.joined.slides.size();
    if (!result.joined.whole_patient) continue;
    covered += result.joined.slides.size();
    patients[folded(run.cohort.slides[result.slide].patient)] = result;
  }
  return covers_enough(covered, slides) ? std::optional(patients) : std::nullopt;
}

KeyedResults keyed_by_slide(const StoredRun& run, ScoredSet set) {
  KeyedResults slides;
  for (const SlideResult& result : run.by_slide(set))
    slides[loose_id(run.cohort.slides[result.slide].input.id)] = result;
  return slides;
}

bool same_label(const LabelledSlide& a, const LabelledSlide& b) {
  constexpr double kRounding = 1e-8;  // Of a table's digits.
  return a.label == b.label && a.event == b.event && std::abs(a.value - b.value) <= kRounding * std::abs(a.value);
}

// The results that every run has, in one order, and as rows of the first run's cohort.
std::vector<Contender> shared_results(const std::vector<StoredRun>& runs, const std::vector<KeyedResults>& keyed) {
  std::vector<Contender> shared;
  shared.reserve(runs.size());
  for (const StoredRun& run : runs) shared.push_back({run.name});
  for (const auto& [key, first] : keyed[0]) {
    if (!std::ranges::all_of(keyed, [&, &id = key](const KeyedResults& results) { return results.contains(id); }))
      continue;
    const LabelledSlide& slide = runs[0].cohort.slides[first.slide];
    for (size_t i = 0; i < runs.size(); ++i) {
      SlideResult result = keyed[i].at(key);
      require(same_label(slide, runs[i].cohort.slides[result.slide]),
              "{} and {} have different labels for {}, so they can't be compared", runs[0].name, runs[i].name,
              slide.patient);
      result.slide = first.slide;
      shared[i].results.push_back(result);
    }
  }
  return shared;
}

void compare_set(std::vector<StoredRun>& runs, ScoredSet set, Comparison& comparison) {
  std::vector<KeyedResults> keyed;
  for (StoredRun& run : runs) {
    if (const std::optional<KeyedResults> patients = keyed_by_patient(run, set)) keyed.push_back(*patients);
  }
  const bool by_patient = keyed.size() == runs.size();
  if (!by_patient) {
    keyed.clear();
    for (const StoredRun& run : runs) keyed.push_back(keyed_by_slide(run, set));
  }
  const std::vector<Contender> shared = shared_results(runs, keyed);
  const size_t count = shared[0].results.size();
  if (count == 0) return;

  const char* unit = by_patient ? "patients" : "slides";
  const TargetTools& target = target_tools(runs[0].model.target);
  const Cohort& cohort = runs[0].cohort;
  const Resampling how = by_patients(shared[0].results, cohort);
  const Measure baseline = target.measure(shared[0].results, cohort);
  ComparedSet compared{.set = set,
                       .size = fmt::format("{} {}", count, unit),
                       .keys = baseline.keys,
                       .charts = target.overlays(set, shared, cohort)};
  for (size_t i = 0; i < runs.size(); ++i) {
    const Measure measure = target.measure(shared[i].results, cohort);
    compared.runs.push_back({runs[i].name, resample_patients(measure, how)});
    if (i > 0) compared.runs.back().differences = resample_patients(difference(measure, baseline), how);
    if (keyed[i].size() == count) continue;
    comparison.notes.push_back(fmt::format("warning: {}: left out, {} {} that another run lacks: {}", runs[i].name,
                                           set_name(set), unit, keyed[i].size() - count));
  }
  comparison.sets.push_back(std::move(compared));
}

}  // namespace

Comparison compare_runs(const CompareOptions& options, const Monitor& monitor) {
  if (options.runs.size() < 2) fail<UsageError>("give two runs or more to compare");
  Comparison comparison;
  std::vector<StoredRun> runs;
  runs.reserve(options.runs.size());
  for (const std::filesystem::path& folder : options.runs)
    runs.push_back(
        {read_compared(folder, options.labels, comparison.notes), as_utf8((folder / "").parent_path().string())});
  refuse_other_targets(runs);
  const auto is_run = [](const std::filesystem::path& folder) { return command_that_wrote(folder) == "train"; };
  if (!options.labels.table.empty() && std::ranges::all_of(options.runs, is_run))
    fail<UsageError>("--labels is for the folders of `predict`; a training run has its own");

  for (const ScoredSet set : {ScoredSet::kTest, ScoredSet::kValidation}) compare_set(runs, set, comparison);
  require(!comparison.sets.empty(), "the runs share no patient, in their test sets or in their validation sets");
  for (const StoredRun& run : runs) {
    for (const std::string& note : run.cohort.notes) comparison.notes.push_back(fmt::format("{} ({})", note, run.name));
  }
  for (const std::string& note : comparison.notes) monitor.note(note);
  if (options.out.empty()) return comparison;
  const OutputFolder folder(options.out, "compare");
  folder.protect_input(options.labels.table);
  write_comparison(folder, comparison, monitor.command);
  return comparison;
}

}  // namespace milgrad
