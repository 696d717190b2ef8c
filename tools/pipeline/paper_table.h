#pragma once

#include "milgrad/tools/pipeline/feature_training.h"

namespace milgrad {

struct PaperRow {
  std::string name;
  std::vector<MetricsFile> runs;  // One a seed.
};

// Which values a run gives to a cell, which shows their mean and deviation.
enum class Reading { kBestFold, kFoldMean, kEachFold, kDeployed };

std::string format_figures(const std::string& title, const std::vector<PaperRow>& rows,
                           const std::vector<std::string>& figures, Reading reading);

// Markdown tables of the test set's `figures`, such as "auc": by the fold that is best on validation, as the mean over
// folds, and by the deployed model. Each cell is the mean and deviation over the seeds.
std::string format_paper_table(const std::vector<PaperRow>& rows, const std::vector<std::string>& figures);

// Table 1 of Tourniaire et al. 2021: see kMixedSupervisionRows. `more` adds the rows that are not in the paper.
// Each run has a folder in options.out, and finished ones are kept.
std::string mixed_supervision_table(const TrainOptions& options, const FeatureOptions& features, int seeds, bool more,
                                    const Monitor& monitor);

}  // namespace milgrad
