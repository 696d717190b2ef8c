#include "milgrad/tools/report/predict.h"

#include <algorithm>

#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/folder_lock.h"
#include "milgrad/tools/cohort/splits.h"
#include "milgrad/tools/cohort/status.h"
#include "milgrad/tools/cohort/tile_model.h"
#include "milgrad/tools/report/folder_pages.h"
#include "milgrad/tools/report/predictions.h"
#include "milgrad/tools/report/report.h"
#include "milgrad/tools/report/scored_so_far.h"
#include "milgrad/weights/whole_file.h"

namespace milgrad {
namespace {

void name_classes(ModelInfo& model, const std::vector<std::string>& names) {
  if (names.empty()) return;
  if (!model.recipe.empty()) fail<UsageError>("--class-name is for CLAM's checkpoints; this model names its classes");
  if (names.size() != model.classes.size())
    fail<UsageError>("give --class-name {} times, once for each of the model's classes", model.classes.size());
  model.classes = names;
}

void keep_test_slides(Cohort& cohort) {
  if (std::ranges::count(cohort.slides, Subset::kTest, &LabelledSlide::subset) == 0) return;
  refuse_leaks(cohort);
  const size_t others =
      std::erase_if(cohort.slides, [](const LabelledSlide& slide) { return slide.subset != Subset::kTest; });
  if (others > 0) cohort.notes.push_back(fmt::format("left out, slides that are not in the test set: {}", others));
}

// A model that reads pixels gives all of a patient's slides one prediction, which must count once.
void count_patients_once(Cohort& cohort, const std::map<std::string, std::vector<double>>& predictions) {
  std::set<std::tuple<std::string, int, std::vector<double>>> seen;
  const size_t repeats = std::erase_if(cohort.slides, [&](const LabelledSlide& slide) {
    return !seen.emplace(slide.patient, slide.label, predictions.at(slide.input.id)).second;
  });
  if (repeats > 0) cohort.notes.push_back(fmt::format("left out, further slides of a patient: {}", repeats));
}

void check_overlap(const PredictOptions& options) {
  const int overlap = options.maps.overlap;
  if (overlap == 1) return;
  if (overlap != 2 && overlap != 4) fail<UsageError>("--overlap must be 1, 2 or 4");
  if (options.no_maps) fail<UsageError>("--overlap refines the maps, and --no-maps leaves them out");
  for (const InputFile& input : list_inputs(options.inputs)) {
    if (input.kind != InputKind::kSlide)
      fail<UsageError>("--overlap is for slides, and {} holds features", input.path.string());
  }
}

// A pass of its own, so that overlapping tiles change no prediction and no figure. Returns how many slides failed in
// it.
int refine_maps(const PredictOptions& options, const Model& model, const MapWriter& maps,
                const std::map<std::string, std::vector<double>>& predictions, SharedFolder& folder,
                const Monitor& monitor) {
  if (options.maps.overlap == 1 || predictions.empty()) return 0;
  PredictorOptions finer = options.predictor;
  finer.cutting.overlap = options.maps.overlap;
  int failures = 0;
  const auto scored = [&](const std::string& id, const SlideScores& finer_scores) {
    if (!predictions.contains(id)) return;
    SlideScores scores = finer_scores;
    scores.probabilities = predictions.at(id);
    maps.write(options.out / id, id, scores);
  };
  const auto failed = [&](const std::string& id, const std::string& why) {
    if (!predictions.contains(id)) return;
    monitor.note(fmt::format("{}: its maps are without --overlap: {}", id, why));
    ++failures;
  };
  make_predictor(model, finer, monitor)
      ->predict(options.inputs, {.scored = scored, .failed = failed, .folder = &folder});
  return failures;
}

}  // namespace

int predict_to_folder(const PredictOptions& options, const Monitor& monitor) {
  Model model = load_model(options.model);
  name_classes(model.info, options.class_names);
  check_overlap(options);
  const MapWriter maps(options.maps, options.predictor.cutting.groups, model.info, monitor);
  const std::unique_ptr<Predictor> predictor = make_predictor(model, options.predictor, monitor);

  std::string inputs;
  for (const std::filesystem::path& input : options.inputs) inputs += weakly_canonical(input / "").string() + "\n";
  Settings settings = model.info.to_metadata();
  settings.insert({{"command", "predict"}, {"model", fingerprint(model.weights)}, {"inputs", digest(inputs)}});
  SharedFolder folder(options.out, options.shard, settings, options.overwrite, monitor);
  claim_folder(options.out, settings, "predictions.csv", options.overwrite);
  // Neither may outlive the settings or the slides' files that it describes. Until then a failed run loses nothing.
  const auto remove_summaries = [&] {
    remove_findings(options.out);
    for (const char* name : {"predictions.csv", "index.html"}) remove(options.out / name);
  };
  if (options.overwrite) remove_summaries();

  StatusTable status(monitor);
  ScoredSoFar earlier(options, settings);
  std::map<std::string, std::vector<double>> probabilities;
  const auto recall = [&](const InputFile& slide) {
    const std::optional<SlideScores> scores = earlier.recall(slide);
    if (!scores) return false;
    probabilities[slide.id] = scores->probabilities;
    status.add(slide.id, "kept", scores->tiles);
    return true;
  };
  const auto scored = [&](const std::string& id, const SlideScores& scores) {
    remove_summaries();
    earlier.forget(id);
    for (const char* name : {"slide.json", "tiles.csv", "tiles.geojson", "top_tiles.png"})
      remove(options.out / id / name);
    for (const char* name : MapWriter::kFiles) remove(options.out / id / name);
    if (!options.no_maps)
      maps.write(options.out / id, id, scores, [&] { write_tile_outputs(options.out / id, scores, model.info); });
    earlier.remember(id, scores);
    probabilities[id] = scores.probabilities;
    status.add(id, "done", scores.tiles);
  };
  predictor->predict(options.inputs,
                     {scored, [&](const auto& id, const auto& why) { status.add_failure(id, why); }, recall, &folder});
  RowsById rows;
  for (const auto& [id, values] : probabilities) {
    CsvWriter row;
    rows[id] = add_prediction(row, id, values, model.info).end_row().content();
  }
  // Not sooner, or `evaluate` would score a part of the cohort.
  folder.write_table("predictions.csv", CsvWriter(prediction_columns(model.info)).content(), rows,
                     SharedFolder::Written::kWhenAllHaveEnded);
  int failures = status.finish(folder);
  failures += refine_maps(options, model, maps, probabilities, folder, monitor);
  if (folder.end() && exists(options.out / "predictions.csv")) write_prediction_index(options.out, model.info);
  // An array may be submitted again for the sake of one task.
  if (failures == 0 && options.shard.count == 1) earlier.clear();
  return failures;
}

MetricsFile evaluate_folder(const EvaluateOptions& options, const Monitor& monitor) {
  const std::filesystem::path& folder = options.folder;
  const Settings settings = exists(folder / "settings.json") ? read_settings(folder / "settings.json") : Settings();
  if (setting(settings, "command") != "predict")
    fail<UsageError>("{}: not a folder that `predict` wrote", folder.string());
  const FolderLock lock(folder);
  const ModelInfo model = ModelInfo::from_metadata(settings, folder / "settings.json");
  const auto predictions = read_predictions(folder / "predictions.csv", model);

  std::vector<InputFile> inputs;
  inputs.reserve(predictions.size());
  for (const auto& [id, probabilities] : predictions) inputs.push_back({id, folder / id});
  Cohort cohort = read_cohort(options.labels, inputs);
  use_classes(cohort, model.classes);
  keep_test_slides(cohort);
  if (model.architecture == TileModel::kArchitecture && options.annotations.folder.empty())
    count_patients_once(cohort, predictions);
  for (const std::string& note : cohort.notes) monitor.note(note);

  const bool localises = !options.annotations.folder.empty();
  if (localises && !model.tile_head) fail<UsageError>("the model has no tile head, and so no use for --annotations");
  std::vector<SlideScores> scores(cohort.slides.size());
  for (size_t i = 0; i < scores.size(); ++i) {
    if (localises) scores[i] = read_tile_probabilities(cohort.slides[i].input.path);
    scores[i].probabilities = predictions.at(cohort.slides[i].input.id);
  }
  const auto tumours = read_tumours(
      options.annotations, cohort, [&](size_t i) { return scores[i].layout.bounds; }, monitor);
  Results results;
  for (size_t i = 0; i < scores.size(); ++i) results.test.push_back(SlideResult::of(i, scores[i], tumours[i]));
  write_findings(folder, {results, cohort, model, monitor.command});
  return MetricsFile(folder / "metrics.json");
}

}  // namespace milgrad
