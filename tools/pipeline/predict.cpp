#include "milgrad/tools/pipeline/predict.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/job/checksum.h"
#include "milgrad/tools/job/status.h"
#include "milgrad/tools/pipeline/scored_so_far.h"
#include "milgrad/tools/report/folder_pages.h"
#include "milgrad/tools/report/predictions.h"
#include "milgrad/tools/report/report.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

void name_classes(ModelInfo& model, const std::vector<std::string>& names) {
  if (names.empty()) return;
  if (!model.recipe.empty()) fail<UsageError>("--class-name is for CLAM's checkpoints; this model names its classes");
  if (names.size() != model.classes.size())
    fail<UsageError>("give --class-name {} times, once for each of the model's classes", model.classes.size());
  model.classes = names;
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

Settings prediction_settings(const PredictOptions& options, const Model& model) {
  std::string inputs;
  for (const std::filesystem::path& input : options.inputs) inputs += weakly_canonical(input / "").string() + "\n";
  Settings settings = model.info.to_metadata();
  settings.insert({{"command", "predict"}, {"model", fingerprint(model.weights)}, {"inputs", digest(inputs)}});
  return settings;
}

class PredictionJob {
 public:
  PredictionJob(const PredictOptions& options, const Model& model, const Monitor& monitor)
      : options_(options),
        model_(model),
        monitor_(monitor),
        maps_(options.maps, options.predictor.cutting.groups, model.info, monitor),
        predictor_(make_predictor(model, options.predictor, monitor)),
        settings_(prediction_settings(options, model)),
        earlier_(options.overwrite ? Earlier::kOverwrite : Earlier::kResume),
        folder_(options.out, "predict", options.shard, settings_, earlier_, monitor),
        scored_so_far_(folder_, options, settings_),
        status_(monitor) {}

  // Returns how many inputs failed.
  int run() {
    folder_.protect_input(options_.predictor.patients.slide_table);
    folder_.reserve(
        {"settings.json", "trained_on.json", "predictions.csv", "patients.csv", "status.csv", "index.html"});
    folder_.claim(settings_, earlier_);
    if (folder_.has("predictions.csv")) before_ = read_predictions(folder_.path(), kSlideTable, model_.info);

    predictor_->predict(options_.inputs,
                        {.scored = [&](const auto& id, const auto& scores) { store(id, scores); },
                         .failed = [&](const auto& id, const auto& why) { reject(id, why); },
                         .patient_scored = [&](const auto& id, const auto& scores) { store_patient(id, scores); },
                         .recall = [&](const auto& id, const auto& slides) { return recall(id, slides); },
                         .folder = &folder_});
    write_tables();
    if (const std::string remark = unfamiliar_remark(predictions_); !remark.empty())
      monitor_.note("warning: " + remark);
    replace_earlier_predictions();

    const int failures = status_.finish(folder_) + refine_maps();
    if (folder_.end() && folder_.has("predictions.csv")) write_prediction_index(folder_, model_.info);
    // An array may be submitted again for the sake of one task.
    if (failures == 0 && options_.shard.count == 1) scored_so_far_.clear();
    return failures;
  }

 private:
  void store(const std::string& id, SlideScores scores) {
    if (!options_.no_maps && !scores.layout.corners.empty() && !scores.layout.bounds_known) {
      if (!scores.unchecked.empty()) scores.unchecked += "; ";
      scores.unchecked +=
          "the slide's bounds could not be checked without --slides, so the files for QuPath start at 0,0";
    }
    scored_so_far_.forget(id);
    if (!options_.no_maps) {
      maps_.write(folder_, id, scores);
    } else if (!scored_as_before(id, scores)) {
      folder_.remove_all(slide_folder(id) + "/");  // They are of an earlier version of the input.
    }
    scored_so_far_.remember(id, scores);
    accept(id, scores, "done");
  }

  void store_patient(const std::string& case_id, const Scores& scores) {
    scored_so_far_.remember_patient(case_id, scores);
    patients_[case_id] = Prediction::of(scores);
  }

  bool scored_as_before(const std::string& id, const SlideScores& scores) const {
    constexpr double kRounding = 1e-8;  // Of the table's digits.
    const auto same = [](double a, double b) { return std::abs(a - b) <= kRounding; };
    return before_.contains(id) && std::ranges::equal(before_.at(id).predictions, scores.predictions, same);
  }

  void reject(const std::string& id, const std::string& why) {
    status_.add_failure(id, why);
    failed_.insert(id);
  }

  // Only if no slide would lose its prediction by failing now.
  void replace_earlier_predictions() {
    if (!folder_.works_aside()) return;
    std::vector<std::string> lost;
    if (const std::filesystem::path earlier = options_.out / "predictions.csv"; exists(earlier)) {
      const Table table = read_table(earlier, {"slide_id"});
      for (const TableRow& row : table.rows) {
        if (failed_.contains(row[0])) lost.push_back(row[0]);
      }
    }
    if (lost.empty() && !predictions_.empty()) {
      folder_.publish();
    } else {
      monitor_.note(
          fmt::format("{}: keeps its earlier predictions, since scoring failed on {}. Mend or remove what failed, and "
                      "run the command again",
                      options_.out.string(), lost.empty() ? "every input" : listed(lost)));
    }
  }

  // All of a patient's slides or none, since scoring them together needs the features of each.
  bool recall(const std::string& case_id, const std::vector<InputFile>& inputs) {
    std::vector<ScoredSoFar::Recalled> slides;
    for (const InputFile& input : inputs) {
      if (const auto slide = scored_so_far_.recall(input)) slides.push_back(*slide);
    }
    if (inputs.size() == 1 && slides.empty()) return false;
    const std::optional<Scores> patient =
        inputs.size() == 1 ? slides[0].scores : scored_so_far_.recall_patient(case_id, inputs);
    if (!patient || slides.size() < inputs.size()) return false;
    try {
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (slides[i].has_old_maps && !options_.no_maps) renew_maps(inputs[i], slides[i].scores);
      }
    } catch (const std::runtime_error&) {
      return false;  // Scoring it again mends its files, or says why not.
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      slides[i].scores.patient_id = case_id;
      accept(inputs[i].id, slides[i].scores, "kept");
    }
    patients_[case_id] = Prediction::of(*patient);
    return true;
  }

  // From the tiles' scores, so that the slide needn't be encoded again.
  void renew_maps(const InputFile& input, const SlideScores& recalled) {
    SlideScores scores = read_tile_scores(folder_.path() / slide_folder(input.id), model_.info);
    const Slide slide(input.path);
    scores.predictions = recalled.predictions;
    scores.layout.slide_path = input.path;
    scores.layout.slide_size = {slide.width(), slide.height()};
    maps_.write(folder_, input.id, scores);
    scored_so_far_.remember(input.id, scores);
  }

  void accept(const std::string& id, const SlideScores& scores, const char* outcome) {
    predictions_[id] = Prediction::of(scores, scores.patient_id);
    status_.add(id, outcome, scores.tiles, scores.unchecked);
  }

  // Returns whether the file has changed.
  bool write_table(const PredictionTable& table, const Predictions& predictions, bool with_patients) const {
    const ModelInfo& info = model_.info;
    ColumnNames columns = prediction_columns(table, info);
    if (with_patients) columns.emplace_back("case_id");
    columns.insert(columns.end(), kTrustColumns.begin(), kTrustColumns.end());
    RowsById rows;
    for (const auto& [id, prediction] : predictions) {
      CsvWriter row;
      add_prediction(row, id, prediction.predictions, info, info.threshold);
      if (with_patients) row.text(prediction.patient);
      add_trust(row, prediction);
      rows[id] = row.end_row().content();
    }
    const std::string before = file_checksum(folder_.path() / table.file);
    // Not sooner, or `evaluate` would score a part of the cohort.
    folder_.write_table(table.file, CsvWriter(columns).content(), rows, SharedFolder::Written::kWhenAllHaveEnded);
    return file_checksum(folder_.path() / table.file) != before;
  }

  void write_tables() const {
    const Settings trained_on = model_.trained_on.to_metadata();
    if (!predictions_.empty() && !trained_on.empty())
      write_whole(folder_.file("trained_on.json"), settings_to_json(trained_on));
    const bool has_no_patient = patients_.empty() && !predictions_.empty() && options_.shard.count == 1;
    if (has_no_patient) folder_.remove(kPatientTable.file);
    const bool patients_changed = write_table(kPatientTable, patients_, /*with_patients=*/false);
    const bool slides_changed =
        write_table(kSlideTable, predictions_, !options_.predictor.patients.slide_table.empty());
    if (!patients_changed && !slides_changed) return;
    for (const std::string& name : evaluation_files(target_tools(model_.info.target)))
      folder_.remove(name);  // They were of other predictions.
  }

  // A pass of its own, so that overlapping tiles change no prediction and no figure. Returns how many slides failed in
  // it.
  int refine_maps() {
    if (options_.maps.overlap == 1 || predictions_.empty()) return 0;
    PredictorOptions finer = options_.predictor;
    finer.cutting.overlap = options_.maps.overlap;
    int failures = 0;
    const auto scored = [&](const std::string& id, SlideScores scores) {
      if (!predictions_.contains(id)) return;
      const Prediction& plain = predictions_.at(id);
      scores.predictions = plain.predictions;
      scores.unfamiliarity = plain.unfamiliarity;
      scores.disagreement = plain.disagreement;
      maps_.redraw(folder_, id, scores);
    };
    const auto failed = [&](const std::string& id, const std::string& why) {
      if (!predictions_.contains(id)) return;
      monitor_.note(fmt::format("{}: its maps are without --overlap: {}", id, why));
      ++failures;
    };
    make_predictor(model_, finer, monitor_)
        ->predict(options_.inputs, {.scored = scored, .failed = failed, .folder = &folder_});
    return failures;
  }

  const PredictOptions& options_;
  const Model& model_;
  const Monitor& monitor_;
  MapWriter maps_;
  std::unique_ptr<Predictor> predictor_;
  Settings settings_;
  Earlier earlier_;
  SharedFolder folder_;
  ScoredSoFar scored_so_far_;
  StatusTable status_;
  Predictions before_;  // The same model's, from an earlier run.
  Predictions predictions_, patients_;
  std::set<std::string> failed_;
};

}  // namespace

int predict_to_folder(const PredictOptions& options, const Monitor& monitor) {
  Model model = load_model(options.model);
  name_classes(model.info, options.class_names);
  check_overlap(options);
  return PredictionJob(options, model, monitor).run();
}

}  // namespace milgrad
