#pragma once

#include "milgrad/tools/cohort/folder_lock.h"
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
  // Refuses a folder that holds work done with other settings. `overwrite` discards the work that is there.
  // Processes that each train `only_folds` can share the folder.
  Run(std::filesystem::path folder, const Settings& settings, bool overwrite, const std::vector<int>& only_folds = {});

  bool finished() const { return exists(metrics_path()); }
  std::filesystem::path metrics_path() const { return folder_ / "metrics.json"; }
  // Holds the finished networks. Checkpoints belong here too.
  static std::filesystem::path work_folder(const std::filesystem::path& run) { return run / "folds"; }
  std::filesystem::path work_folder() const { return work_folder(folder_); }

  // The network of that name, such as "fold1": read back if it was finished before, else trained and saved at once.
  TrainedNetwork network(const std::string& name, const std::function<TrainedNetwork()>& train);

  // Call it after training `only_folds`. True for just one process, once all `folds` are there: it finishes the run.
  bool is_last(size_t folds);

  // Gives the model its threshold, from the out-of-fold results, and writes it and all other outputs.
  void finish(Model model, const Results& results, const Cohort& cohort, const std::string& command) const;

 private:
  std::filesystem::path folder_;
  FolderLock lock_;
  Histories histories_;
};

}  // namespace milgrad
