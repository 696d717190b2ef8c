#include "milgrad/tools/pipeline/evaluate.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/pipeline/stored_predictions.h"
#include "milgrad/tools/report/folder_pages.h"
#include "milgrad/tools/report/report.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/tools/targets/figures.h"

namespace milgrad {
namespace {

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

void add_warnings(StoredPredictions& stored, const std::filesystem::path& folder) {
  std::vector<std::string>& notes = stored.cohort.notes;
  if (const int unknown = count_unknown_patients(stored.cohort); unknown > 0)
    notes.push_back(
        fmt::format("the patients of {} slides are not known, so each slide counts as one of its own", unknown));
  if (const std::vector<std::string> failed = read_failed_slides(folder); !failed.empty())
    notes.push_back(
        fmt::format("warning: in no figure, since `predict` failed on them ({}): {}", failed.size(), listed(failed)));
  for (const std::string& remark : read_remarks(folder)) notes.push_back("warning: " + remark);
  Predictions scored;
  for (const LabelledSlide& slide : stored.cohort.slides) scored[slide.input.id] = stored.slides.at(slide.input.id);
  if (const std::string remark = unfamiliar_remark(scored); !remark.empty()) notes.push_back("warning: " + remark);
}

SlideResults score_localisation(StoredPredictions& stored, const AnnotationOptions& annotations,
                                const Monitor& monitor) {
  Cohort& cohort = stored.cohort;
  std::vector<SlideScores> scores;
  for (const LabelledSlide& slide : cohort.slides) {
    scores.push_back(read_tile_scores(slide.input.path, stored.model));
    scores.back().predictions = stored.slides.at(slide.input.id).predictions;
  }
  check_tile_columns(scores, cohort, monitor);
  const auto layout_of = [&](size_t i) -> const TileLayout& { return scores[i].layout; };
  const auto tumors = read_tumors(annotations, cohort, layout_of, monitor);
  SlideResults results;
  for (size_t i = 0; i < scores.size(); ++i) {
    results.push_back(SlideResult::of(i, scores[i], tumors[i]));
    results.back().threshold = stored.model.threshold;
  }
  return results;
}

}  // namespace

MetricsFile evaluate_folder(const EvaluateOptions& options, const Monitor& monitor) {
  const std::filesystem::path& path = options.folder;
  if (command_that_wrote(path) != "predict") fail<UsageError>("{}: not a folder that `predict` wrote", path.string());
  const OutputFolder folder(path, "predict");  // Its figures go when the predictions do.
  StoredPredictions stored = StoredPredictions::of_predict(path, options.labels);
  const ModelInfo& model = stored.model;
  folder.reserve(evaluation_files(target_tools(model.target)));
  const bool localises = !options.annotations.folder.empty();
  if (localises && !model.has_classes()) fail<UsageError>("--annotations is for a model of classes");
  if (model.reads_pixels() && !localises) stored.count_patients_once();

  Findings findings{.test_is_unseen = stored.test_is_unseen};
  findings.cases.test = stored.by_case(ScoredSet::kTest);
  add_warnings(stored, path);
  note_patients_with_different_labels(stored.cohort);
  for (const std::string& note : stored.cohort.notes) monitor.note(note);
  findings.slides.test =
      localises ? score_localisation(stored, options.annotations, monitor) : stored.by_slide(ScoredSet::kTest);
  drop_regions_of_negative_slides(findings.slides, model);
  write_evaluation(folder, {findings, stored.cohort, model, monitor.command});
  return MetricsFile(path / "metrics.json");
}

}  // namespace milgrad
