#pragma once

#include "milgrad/tools/cohort/model_file.h"

// The pages that list a folder's slides. They are made from its files alone, so they hold what earlier runs left too.
namespace milgrad {

// Writes index.html beside the predictions.csv that `predict` wrote.
void write_prediction_index(const std::filesystem::path& folder, const ModelInfo& model);

// Writes tissue.html beside the feature files that `extract` wrote: every slide's tissue picture, outliers first.
void write_contact_sheet(const std::filesystem::path& folder);

}  // namespace milgrad
