#include "milgrad/tools/report/run.h"

#include <algorithm>
#include <sstream>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/predictions.h"
#include "milgrad/weights/safetensors.h"
#include "milgrad/weights/whole_file.h"

namespace milgrad {
namespace {

// Shortest round-trip text, so that a resumed run writes the same figures.
std::string history_text(const std::vector<EpochRecord>& history) {
  std::string text;
  for (const EpochRecord& r : history)
    text += fmt::format("{} {} {} {} {:d}\n", r.phase, r.epoch, r.training_loss, r.validation_loss, r.best);
  return text;
}

std::vector<EpochRecord> parse_history(const std::string& text) {
  std::vector<EpochRecord> history;
  std::istringstream words(text);
  std::string validation_loss;  // Streams don't read "nan".
  for (EpochRecord r{}; words >> r.phase >> r.epoch >> r.training_loss >> validation_loss >> r.best;) {
    r.validation_loss = std::strtod(validation_loss.c_str(), nullptr);
    history.push_back(r);
  }
  return history;
}

std::string run_predictions(const Results& results, const Cohort& cohort, const ModelInfo& model) {
  ColumnNames header = prediction_columns(model);
  header.insert(header.end(), {"case_id", "label", "set", "fold"});
  CsvWriter table(header);
  const auto add = [&](const SlideResults& slides, const char* set, const std::string& fold) {
    for (const SlideResult& result : slides) {
      const LabelledSlide& slide = cohort.slides[result.slide];
      add_prediction(table, slide.input.id, result.probabilities, model);
      table.text(slide.patient).text(cohort.classes[slide.label]).text(set).text(fold).end_row();
    }
  };
  for (int number = 1; const FoldResults& fold : results.folds)
    add(fold.validation, "validation", std::to_string(number++));
  add(results.test, "test", "");
  return table.content();
}

}  // namespace

EpochRecord TrainedNetwork::best() const {
  const auto last = std::find_if(history.rbegin(), history.rend(), [](const EpochRecord& r) { return r.best; });
  require(last != history.rend(), "{}: has no history of its training", weights.source);
  return *last;
}

Run::Run(std::filesystem::path folder, const Settings& settings, bool overwrite, const std::vector<int>& only_folds)
    : folder_(std::move(folder)), lock_(folder_, settings, only_folds) {
  // The old work goes before the new settings are recorded, so that it can never pass for theirs.
  const std::filesystem::path recorded = folder_ / "settings.json";
  if (overwrite && (!exists(recorded) || setting(read_settings(recorded), "command") == "train")) {
    remove_findings(folder_);
    for (const char* name : {"model.safetensors", "predictions.csv", "history.csv", "folds"})
      remove_all(folder_ / name);
  }
  claim_folder(folder_, settings, exists(folder_ / "model.safetensors") ? "model.safetensors" : "folds", overwrite);
}

TrainedNetwork Run::network(const std::string& name, const std::function<TrainedNetwork()>& train) {
  const std::filesystem::path path = work_folder() / (name + ".safetensors");
  if (!exists(path)) {
    TrainedNetwork trained = train();
    trained.weights.metadata["history"] = history_text(trained.history);
    write_safetensors(path, trained.weights);
  }
  TrainedNetwork network{read_safetensors(path)};
  network.history = parse_history(setting(network.weights.metadata, "history"));
  histories_.emplace_back(name, network.history);
  return network;
}

bool Run::is_last(size_t folds) {
  histories_.clear();
  // By listing, which NFS answers afresh.
  const auto is_fold = [](const std::filesystem::path& file) {
    return file.stem().string().starts_with("fold") && !file.stem().has_extension() &&
           file.extension() == ".safetensors";
  };
  const size_t there = std::ranges::count_if(std::filesystem::directory_iterator(work_folder()), is_fold);
  return there == folds && lock_.take(0) && !finished();
}

void Run::finish(Model model, const Results& results, const Cohort& cohort, const std::string& command) const {
  model.info.classes = cohort.classes;
  model.info.threshold = choose_threshold(scored_slides(results.out_of_fold(), cohort));
  save_model(folder_ / "model.safetensors", model);
  write_whole(folder_ / "predictions.csv", run_predictions(results, cohort, model.info));
  CsvWriter table({"network", "phase", "epoch", "training_loss", "validation_loss", "best"});
  for (const auto& [name, history] : histories_) {
    for (const EpochRecord& r : history) {
      table.text(name).number(r.phase).number(r.epoch).number(r.training_loss).number(r.validation_loss);
      table.number(r.best).end_row();
    }
  }
  write_whole(folder_ / "history.csv", table.content());
  write_findings(folder_, {results, cohort, model.info, command, histories_});
}

}  // namespace milgrad
