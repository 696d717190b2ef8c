#include "milgrad/tools/pipeline/run_folder.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/predictions.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

// Shortest round-trip text, so that a resumed run writes the same figures.
std::string history_text(const History& history) {
  std::string text;
  for (const EpochRecord& r : history)
    text += fmt::format("{} {} {} {} {:d}\n", r.phase, r.epoch, r.training_loss, r.validation_loss, r.best);
  return text;
}

History parse_history(const std::string& text) {
  History history;
  std::istringstream words(text);
  std::string validation_loss;  // Streams don't read "nan".
  for (EpochRecord r{}; words >> r.phase >> r.epoch >> r.training_loss >> validation_loss >> r.best;) {
    r.validation_loss = std::strtod(validation_loss.c_str(), nullptr);
    history.push_back(r);
  }
  return history;
}

std::string run_table(const PredictionTable& kind, const Results& results, const Cohort& cohort,
                      const ModelInfo& model) {
  const TargetTools& target = target_tools(model.target);
  const bool by_slide = kind == kSlideTable;
  ColumnNames header = prediction_columns(kind, model);
  if (by_slide) header.emplace_back("case_id");
  std::ranges::copy(target.label_columns(), std::back_inserter(header));
  header.insert(header.end(), {"set", "fold"});
  CsvWriter table(header);
  const auto add = [&](const SlideResults& rows, ScoredSet set, const std::string& fold) {
    for (const SlideResult& result : rows) {
      const LabelledSlide& slide = cohort.slides[result.slide];
      add_prediction(table, by_slide ? slide.input.id : slide.patient, result.predictions, model, result.threshold);
      if (by_slide) table.text(slide.patient);
      target.add_labels(table, cohort, result.slide);
      table.text(set_name(set)).text(fold).end_row();
    }
  };
  for (const FoldResults& fold : results.folds) add(fold.validation, ScoredSet::kValidation, fold.name);
  add(results.test, ScoredSet::kTest, "");
  return table.content();
}

// Whether the run that is there differs from this one, and only in what is fitted after training.
bool differs_only_in_decision(const OutputFolder& folder, Settings wanted) {
  if (!folder.has("settings.json")) return false;
  Settings found = read_settings(folder.path() / "settings.json");
  bool differs = false;
  for (const char* name : {"--sensitivity", "--specificity", "probabilities"}) {
    differs |= setting(found, name) != setting(wanted, name);
    found.erase(name);
    wanted.erase(name);
  }
  return differs && found == wanted;
}

}  // namespace

EpochRecord TrainedNetwork::best() const {
  const auto last = std::find_if(history.rbegin(), history.rend(), [](const EpochRecord& r) { return r.best; });
  require(last != history.rend(), "{}: has no history of its training", weights.source);
  return *last;
}

RunFolder::RunFolder(const TrainOptions& options, const Settings& settings,
                     const std::vector<std::filesystem::path>& inputs)
    : folder_(options.out, "train", settings, options.only_folds) {
  const LabelOptions& labels = options.labels;
  for (const auto& table : {labels.table, labels.slide_table, labels.split_file, labels.site_map})
    folder_.protect_input(table);
  for (const std::filesystem::path& input : inputs) folder_.protect_input(input);
  if (options.overwrite || !finished()) {
    folder_.reserve({"settings.json", "model.safetensors", kSlideTable.file, kPatientTable.file, "history.csv"});
    folder_.reserve(evaluation_files(target_tools(target_of(labels))));
    for (int fold = 1; fold <= options.folds; ++fold) folder_.reserve({fmt::format("folds/fold{}.safetensors", fold)});
  }
  if (options.overwrite && differs_only_in_decision(folder_, settings)) reusable_ = options.out;
  folder_.claim(settings, options.overwrite ? Earlier::kOverwrite : Earlier::kResume);
}

TrainedNetwork RunFolder::network(const std::string& name, const std::function<TrainedNetwork()>& train) {
  const std::string file = "folds/" + name + ".safetensors";
  const std::filesystem::path path = folder_.path() / file;
  if (!folder_.has(file)) {
    folder_.reserve({file, checkpoint_of(name)});
    const bool is_reusable = !reusable_.empty() && exists(reusable_ / file);
    TrainedNetwork trained = is_reusable ? TrainedNetwork{read_safetensors(reusable_ / file)} : train();
    if (!is_reusable) trained.weights.metadata["history"] = history_text(trained.history);
    write_safetensors(folder_.file(file), trained.weights);
  }
  folder_.remove(checkpoint_of(name));
  TrainedNetwork network{read_safetensors(path)};
  network.history = parse_history(setting(network.weights.metadata, "history"));
  histories_.emplace_back(name, network.history);
  return network;
}

bool RunFolder::is_last(size_t folds) {
  histories_.clear();
  // By listing, which NFS answers afresh.
  std::set<std::string> there;
  for (const auto& entry : std::filesystem::directory_iterator(folder_.path() / "folds"))
    there.insert(entry.path().filename());
  for (size_t fold = 1; fold <= folds; ++fold) {
    if (!there.contains(fmt::format("fold{}.safetensors", fold))) return false;
  }
  return folder_.take(0) && !finished();
}

void RunFolder::finish(const Model& model, const Findings& findings, const Cohort& cohort, const std::string& command) {
  save_model(folder_.file("model.safetensors"), model);
  write_whole(folder_.file(kSlideTable.file), run_table(kSlideTable, findings.slides, cohort, model.info));
  write_whole(folder_.file(kPatientTable.file), run_table(kPatientTable, findings.patients(), cohort, model.info));
  CsvWriter table({"network", "phase", "epoch", "training_loss", "validation_loss", "best"});
  for (const auto& [name, history] : histories_) {
    for (const EpochRecord& r : history) {
      table.text(name).number(r.phase).number(r.epoch).number(r.training_loss).number(r.validation_loss);
      table.number(r.best).end_row();
    }
  }
  write_whole(folder_.file("history.csv"), table.content());
  write_evaluation(folder_, {findings, cohort, model.info, command, histories_});
  folder_.publish();
}

}  // namespace milgrad
