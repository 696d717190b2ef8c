#pragma once

#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/pipeline/training.h"
#include "milgrad/tools/report/report.h"

namespace milgrad {

// A network as training leaves it.
struct TrainedNetwork {
  StateDict weights;
  History history;

  EpochRecord best() const;  // The epoch whose weights these are.
};

// The folder of a training run, whatever its kind of model. metrics.json comes last, and marks it finished.
class RunFolder {
 public:
  // Refuses a folder that holds work done with other settings, unless options.overwrite lets the new run replace that
  // once it is whole. Processes that each train options.only_folds can share the folder. `inputs` are files to protect.
  RunFolder(const TrainOptions& options, const Settings& settings,
            const std::vector<std::filesystem::path>& inputs = {});

  bool finished() const { return folder_.has("metrics.json") && folder_.has("model.safetensors"); }
  MetricsFile metrics() const { return MetricsFile(folder_.path() / "metrics.json"); }
  const OutputFolder& folder() const { return folder_; }

  // The network of that name, such as "fold1": read back if it was finished before, else trained and saved at once.
  TrainedNetwork network(const std::string& name, const std::function<TrainedNetwork()>& train);
  // The file in which `train` may save its progress. It is removed once the network is saved.
  static std::string checkpoint_of(const std::string& name) { return "folds/" + name + ".checkpoint.safetensors"; }

  // Call it after training `only_folds`. True for just one process, once all `folds` are there: it finishes the run.
  bool is_last(size_t folds);

  // Writes the model and all other outputs.
  void finish(const Model& model, const Findings& findings, const Cohort& cohort, const std::string& command);

 private:
  OutputFolder folder_;
  Histories histories_;
  std::filesystem::path
      reusable_;  // An earlier run that is being overwritten, if its networks would only be trained again.
};

}  // namespace milgrad
