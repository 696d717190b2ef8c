#pragma once

#include "milgrad/tools/pipeline/run_folder.h"

namespace milgrad {

// What differs between training on features and on pixels. Folds count from 0.
class FoldTrainer {
 public:
  virtual ~FoldTrainer() = default;

  // Those of the run, and the files that it reads besides the tables.
  virtual Settings settings() const = 0;
  virtual std::vector<std::filesystem::path> inputs() const = 0;

  virtual TrainedNetwork train_fold(size_t fold, const OutputFolder& folder) = 0;
  // The model that users get: the folds' ensemble, or a network that is trained anew in `run`.
  virtual Model deploy(const std::vector<TrainedNetwork>& folds, RunFolder& run) = 0;

  struct Scored {
    Results slides, cases;  // Before calibration.
    // A network that was trained anew may have another scale than the folds', so it gets its threshold from these: its
    // own scores outside the test set.
    SlideResults own_scores;
  };
  virtual Scored score(const Model& model, const std::vector<TrainedNetwork>& folds) = 0;

  // The ids of the slides that make one row of the cohort.
  virtual std::vector<std::string> slide_ids(size_t row) const = 0;
};

inline std::string fold_name(size_t fold) { return "fold" + std::to_string(fold + 1); }

// The stream that gives a network its first weights, order and dropout.
inline Random fold_seeds(uint64_t seed, size_t network) {
  constexpr uint64_t kFirstStream = 1000;  // The lower ones deal the folds.
  return Random(seed).fork(kFirstStream + network);
}

// Trains each fold, or resumes doing so, and writes the run's folder. It returns nothing if the run is left for another
// process to finish.
std::optional<MetricsFile> train_folds(const TrainOptions& options, const Cohort& cohort,
                                       const std::vector<Fold>& folds, FoldTrainer& trainer, const Monitor& monitor);

}  // namespace milgrad
