#pragma once

#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/pipeline/training.h"
#include "milgrad/tools/report/report.h"

namespace milgrad {

// A network as training leaves it.
struct TrainedNetwork {
  StateDict weights;
  std::vector<EpochRecord> history;

  EpochRecord best() const;  // The epoch whose weights these are.
};

// The folder of a training run, whatever its kind of model. metrics.json comes last, and marks it finished.
class Run {
 public:
  // Refuses a folder that holds work done with other settings, unless options.overwrite lets the new run replace that
  // once it is whole. Processes that each train options.only_folds can share the folder. `inputs` are files to protect.
  Run(const TrainOptions& options, const Settings& settings, const std::vector<std::filesystem::path>& inputs = {});

  bool finished() const { return folder_.has("metrics.json") && folder_.has("model.safetensors"); }
  MetricsFile metrics() const { return MetricsFile(folder_.path() / "metrics.json"); }
  const OutputFolder& folder() const { return folder_; }

  // The network of that name, such as "fold1": read back if it was finished before, else trained and saved at once.
  TrainedNetwork network(const std::string& name, const std::function<TrainedNetwork()>& train);

  // Call it after training `only_folds`. True for just one process, once all `folds` are there: it finishes the run.
  bool is_last(size_t folds);

  // Gives the model its threshold, and writes it and all other outputs. An ensemble of the folds takes theirs. A
  // network that was trained anew may have another scale, so it gives `own_scores` of the patients outside the test
  // set.
  void finish(Model model, Results results, const Cohort& cohort, const std::string& command,
              const SlideResults& own_scores = {});

 private:
  OutputFolder folder_;
  Histories histories_;
};

}  // namespace milgrad
