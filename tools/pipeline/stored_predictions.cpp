#include "milgrad/tools/pipeline/stored_predictions.h"

#include <algorithm>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/models/targets/value.h"
#include "milgrad/tools/cohort/splits.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {
namespace {

StoredPredictions read_stored(const std::filesystem::path& folder, const ModelInfo& model, const LabelOptions& labels) {
  StoredPredictions stored{model, read_predictions(folder, kSlideTable, model),
                           read_predictions(folder, kPatientTable, model)};
  std::vector<InputFile> inputs;
  inputs.reserve(stored.slides.size());
  for (const auto& [id, prediction] : stored.slides) inputs.push_back({id, folder / slide_folder(id)});
  const TargetTools& target = target_tools(model.target);
  stored.cohort = target.read_labels(labels, inputs);
  target.follow_model(stored.cohort, model);
  for (LabelledSlide& slide : stored.cohort.slides) {
    const std::string& patient = stored.slides.at(slide.input.id).patient;
    if (slide.patient_known || patient.empty()) continue;
    slide.patient = patient;
    slide.patient_known = true;
  }
  return stored;
}

// Those of the cohort's patients whom the model saw, even if it knew only their slides.
std::set<std::string> patients_seen(const Cohort& cohort, const TrainedOn& trained_on) {
  std::set<std::string> seen;
  for (const LabelledSlide& slide : cohort.slides) {
    if (trained_on.has_slide(slide.input.id) || (slide.patient_known && trained_on.has_patient(slide.patient)))
      seen.insert(slide.patient);
  }
  return seen;
}

void keep_test_slides(Cohort& cohort) {
  if (std::ranges::count(cohort.slides, Subset::kTest, &LabelledSlide::subset) == 0) return;
  refuse_leaks(cohort);
  const size_t others =
      std::erase_if(cohort.slides, [](const LabelledSlide& slide) { return slide.subset != Subset::kTest; });
  if (others > 0) cohort.notes.push_back(fmt::format("left out, slides that are not in the test set: {}", others));
}

void keep_unseen_test_slides(Cohort& cohort, const TrainedOn& trained_on, const std::filesystem::path& folder) {
  const std::set<std::string> seen = patients_seen(cohort, trained_on);
  keep_test_slides(cohort);
  std::vector<std::string> left_out;
  for (const LabelledSlide& slide : std::exchange(cohort.slides, {})) {
    if (seen.contains(slide.patient)) {
      left_out.push_back(slide.input.id);
    } else {
      cohort.slides.push_back(slide);
    }
  }
  require(!cohort.slides.empty(),
          "{}: the model was trained on all {} of these slides or on their patients, so none can test it. Its run's "
          "report has their cross-validated figures",
          folder.string(), left_out.size());
  if (!left_out.empty()) {
    cohort.notes.push_back(
        fmt::format("warning: left out, since the model was trained on them or on their patients ({}): {}",
                    left_out.size(), listed(left_out)));
  }
  if (!trained_on.complete()) {
    cohort.notes.emplace_back(
        "warning: whether the model was trained on these slides could not be checked: not recorded");
  } else if (!trained_on.knows_patients() || count_unknown_patients(cohort) > 0) {
    cohort.notes.push_back(
        fmt::format("warning: whether the model was trained on other slides of these patients could not be checked: {} "
                    "names no patients",
                    trained_on.knows_patients() ? "the table" : "its training table"));
  }
}

bool is_in(ScoredSet set, const LabelledSlide& slide) {
  return (slide.subset == Subset::kTest) == (set == ScoredSet::kTest);
}

}  // namespace

std::string command_that_wrote(const std::filesystem::path& folder) {
  return exists(folder / "settings.json") ? setting(read_settings(folder / "settings.json"), "command") : "";
}

StoredPredictions StoredPredictions::of_predict(const std::filesystem::path& folder, LabelOptions labels) {
  const ModelInfo model = ModelInfo::from_metadata(read_settings(folder / "settings.json"), folder / "settings.json");
  if (model.target == ValueTarget::kName && labels.has_classes() && labels.column.empty())
    labels.value_column = model.classes[0];
  if (target_of(labels) != model.target)
    fail<UsageError>("{}: its model predicts {}, so the labels must be that too", folder.string(),
                     target_tools(model.target).description());
  require(exists(folder / kSlideTable.file),
          "{}: has no predictions.csv yet: `predict`, or one of its shards, has not ended", folder.string());
  const TrainedOn trained_on = exists(folder / "trained_on.json")
                                   ? TrainedOn::from_metadata(read_settings(folder / "trained_on.json"))
                                   : TrainedOn();

  StoredPredictions stored = read_stored(folder, model, labels);
  if (model.target == ValueTarget::kName && column_key(labels.value_column) != column_key(model.classes[0]))
    stored.cohort.notes.push_back(
        fmt::format("warning: the model predicts {}, and is scored against {}", model.classes[0], labels.value_column));
  keep_unseen_test_slides(stored.cohort, trained_on, folder);
  for (LabelledSlide& slide : stored.cohort.slides) slide.subset = Subset::kTest;
  stored.test_is_unseen = trained_on.complete();
  return stored;
}

StoredPredictions StoredPredictions::of_run(const std::filesystem::path& folder) {
  require(exists(folder / "metrics.json") && exists(folder / kSlideTable.file), "{}: this run is not finished",
          folder.string());
  const ModelInfo model = load_model(folder).info;
  LabelOptions labels = target_tools(model.target).own_labels(model);
  labels.table = folder / kSlideTable.file;
  labels.patient_column = "case_id";
  labels.split_column = "set";
  StoredPredictions stored = read_stored(folder, model, labels);
  stored.cohort.notes.clear();
  if (model.target == ValueTarget::kName) stored.cohort.value_name = model.classes[0];
  return stored;
}

SlideResults StoredPredictions::by_slide(ScoredSet set) const {
  SlideResults results;
  for (size_t i = 0; i < cohort.slides.size(); ++i) {
    if (!is_in(set, cohort.slides[i])) continue;
    results.push_back(
        {.slide = i, .predictions = slides.at(cohort.slides[i].input.id).predictions, .threshold = model.threshold});
  }
  return results;
}

SlideResults StoredPredictions::by_case(ScoredSet set) {
  std::map<std::string, size_t> slides_of_patient;
  for (const auto& [id, slide] : slides) ++slides_of_patient[slide.patient];
  SlideResults results;
  int averaged = 0;
  for (const Case& joined : group_cases(cohort)) {
    const LabelledSlide& first = cohort.slides[joined.slides[0]];
    if (!is_in(set, first)) continue;
    const std::string& patient = slides.at(first.input.id).patient;
    bool is_stored = patients.contains(patient) && slides_of_patient[patient] == joined.slides.size();
    std::vector<Scores> parts;
    for (const size_t slide : joined.slides) {
      const Prediction& part = slides.at(cohort.slides[slide].input.id);
      is_stored &= part.patient == patient;
      parts.push_back({part.predictions});
    }
    if (!is_stored && parts.size() > 1) ++averaged;
    results.push_back({.slide = joined.slides[0],
                       .predictions = is_stored ? patients.at(patient).predictions : mean_scores(parts).predictions,
                       .threshold = model.threshold,
                       .joined = joined});
  }
  if (averaged > 0 && !model.reads_pixels()) {
    cohort.notes.push_back(fmt::format(
        "{} patients get the mean of their slides' predictions, since just those slides were not scored together. "
        "`predict --slide-table` does that",
        averaged));
  }
  return results;
}

void StoredPredictions::count_patients_once() {
  std::set<std::tuple<std::string, int, std::vector<double>>> seen;
  const size_t repeats = std::erase_if(cohort.slides, [&](const LabelledSlide& slide) {
    return !seen.emplace(slide.patient, slide.label, slides.at(slide.input.id).predictions).second;
  });
  if (repeats > 0) cohort.notes.push_back(fmt::format("left out, further slides of a patient: {}", repeats));
  std::set<std::pair<std::string, int>> counted;
  for (const LabelledSlide& slide : cohort.slides) counted.emplace(slide.patient, slide.label);
  if (counted.size() < cohort.slides.size()) {
    cohort.notes.emplace_back(
        "warning: a patient gets the mean of their slides' predictions, where training scores their tiles together; "
        "give "
        "`predict` --slide-table for that");
  }
}

}  // namespace milgrad
