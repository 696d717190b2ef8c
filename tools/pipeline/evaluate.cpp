#include "milgrad/tools/pipeline/evaluate.h"

#include <algorithm>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/splits.h"
#include "milgrad/tools/report/folder_pages.h"
#include "milgrad/tools/report/predictions.h"
#include "milgrad/tools/report/report.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/tools/targets/figures.h"

namespace milgrad {
namespace {

Cohort label_predictions(const EvaluateOptions& options, const Predictions& predictions, const TargetTools& target) {
  std::vector<InputFile> inputs;
  inputs.reserve(predictions.size());
  for (const auto& [id, prediction] : predictions) inputs.push_back({id, options.folder / slide_folder(id)});
  Cohort cohort = target.read_labels(options.labels, inputs);
  for (LabelledSlide& slide : cohort.slides) {
    const std::string& patient = predictions.at(slide.input.id).patient;
    if (slide.patient_known || patient.empty()) continue;
    slide.patient = patient;
    slide.patient_known = true;
  }
  return cohort;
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

// A model that reads pixels gives all of a patient's slides one prediction, which must count once.
void count_patients_once(Cohort& cohort, const Predictions& predictions) {
  std::set<std::tuple<std::string, int, std::vector<double>>> seen;
  const size_t repeats = std::erase_if(cohort.slides, [&](const LabelledSlide& slide) {
    return !seen.emplace(slide.patient, slide.label, predictions.at(slide.input.id).predictions).second;
  });
  if (repeats > 0) cohort.notes.push_back(fmt::format("left out, further slides of a patient: {}", repeats));
  std::set<std::pair<std::string, int>> patients;
  for (const LabelledSlide& slide : cohort.slides) patients.emplace(slide.patient, slide.label);
  if (patients.size() < cohort.slides.size())
    cohort.notes.emplace_back(
        "warning: the figures count slides, where training's count patients; give `predict` --slide-table to score a "
        "patient's slides together");
}

// A head may give attention alone, but then it does so for every slide.
void check_tile_columns(const std::vector<SlideScores>& scores, Cohort& cohort, const Monitor& monitor) {
  const auto calls_no_tiles = [](const Scores& slide) {
    return slide.evidence.empty() && slide.tile_probability.empty();
  };
  if (std::ranges::all_of(scores, calls_no_tiles)) {
    monitor.note(cohort.notes.emplace_back(
        "warning: localisation is not scored, since the tiles have no evidence or probability"));
    return;
  }
  for (size_t i = 0; i < scores.size(); ++i) {
    require(!calls_no_tiles(scores[i]), "{}: its columns are not those that `predict` wrote",
            (cohort.slides[i].input.path / "tiles.csv").string());
  }
}

}  // namespace

MetricsFile evaluate_folder(const EvaluateOptions& options, const Monitor& monitor) {
  const std::filesystem::path& path = options.folder;
  const Settings settings = exists(path / "settings.json") ? read_settings(path / "settings.json") : Settings();
  if (setting(settings, "command") != "predict")
    fail<UsageError>("{}: not a folder that `predict` wrote", path.string());
  const OutputFolder folder(path, "predict");  // Its figures go when the predictions do.
  const ModelInfo model = ModelInfo::from_metadata(settings, path / "settings.json");
  const TargetTools& target = target_tools(model.target);
  folder.reserve(evaluation_files(target));
  const TrainedOn trained_on = exists(path / "trained_on.json")
                                   ? TrainedOn::from_metadata(read_settings(path / "trained_on.json"))
                                   : TrainedOn();
  require(exists(path / "predictions.csv"),
          "{}: has no predictions.csv yet: `predict`, or one of its shards, has not ended", path.string());
  const Predictions predictions = read_predictions(path / "predictions.csv", model);

  Cohort cohort = label_predictions(options, predictions, target);
  target.follow_model(cohort, model);
  keep_unseen_test_slides(cohort, trained_on, path);
  const bool localises = !options.annotations.folder.empty();
  if (model.reads_pixels() && !localises) count_patients_once(cohort, predictions);
  if (const int unknown = count_unknown_patients(cohort); unknown > 0)
    cohort.notes.push_back(
        fmt::format("the patients of {} slides are not known, so each slide counts as one of its own", unknown));
  if (const std::vector<std::string> failed = read_failed_slides(path); !failed.empty()) {
    cohort.notes.push_back(
        fmt::format("warning: in no figure, since `predict` failed on them ({}): {}", failed.size(), listed(failed)));
  }
  for (const std::string& remark : read_remarks(path)) cohort.notes.push_back("warning: " + remark);
  for (const std::string& note : cohort.notes) monitor.note(note);

  std::vector<SlideScores> scores(cohort.slides.size());
  for (size_t i = 0; i < scores.size(); ++i) {
    if (localises) scores[i] = read_tile_scores(cohort.slides[i].input.path, model);
    scores[i].predictions = predictions.at(cohort.slides[i].input.id).predictions;
  }
  if (localises) check_tile_columns(scores, cohort, monitor);
  const auto layout_of = [&](size_t i) -> const TileLayout& { return scores[i].layout; };
  const auto tumors = read_tumors(options.annotations, cohort, layout_of, monitor);
  Results results{.threshold = model.threshold, .test_is_unseen = trained_on.complete()};
  for (size_t i = 0; i < scores.size(); ++i) results.test.push_back(SlideResult::of(i, scores[i], tumors[i]));
  drop_regions_of_negative_slides(results, model);
  write_evaluation(folder, {results, cohort, model, monitor.command});
  return MetricsFile(path / "metrics.json");
}

}  // namespace milgrad
