#pragma once

#include "milgrad/tools/pipeline/clam_run.h"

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

// Table 1 of Tourniaire et al. 2021: CLAM, then mixed supervision with 0, 10, 50 and 80 % of the annotations. `more`
// adds phase 1 alone and MS-CLAM, at 80 %. Each run has a folder in options.out, and finished ones are kept.
std::string mixed_supervision_table(const TrainOptions& options, const ClamRunOptions& clam, int seeds, bool more,
                                    const Monitor& monitor);

}  // namespace milgrad
