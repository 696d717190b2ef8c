#pragma once

#include "milgrad/tools/inference/model_file.h"
#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/report/predictions.h"

// The pages that list a folder's slides. They are made from its files alone, so they hold what earlier runs left too.
namespace milgrad {

// What status.csv says of the slides that succeeded, such as what could not be checked, with how many it concerns.
std::vector<std::string> read_remarks(const std::filesystem::path& folder);
std::vector<std::string> read_failed_slides(const std::filesystem::path& folder);

// Names the slides that are flagged. Empty if none is.
std::string unfamiliar_remark(const Predictions& slides);

// Writes index.html beside the predictions.csv that `predict` wrote.
void write_prediction_index(const OutputFolder& out, const ModelInfo& model);

// Writes tissue.html beside the feature files that `extract` wrote: every slide's tissue picture, outliers first.
void write_contact_sheet(const OutputFolder& out);

}  // namespace milgrad
