#pragma once

#include "milgrad/tools/cohort/model_file.h"
#include "milgrad/tools/cohort/scores.h"
#include "milgrad/tools/cohort/table.h"

// The files that hold a model's predictions, written and read back.
namespace milgrad {

// Each row of predictions.csv starts with slide_id, prediction and p_<class>.
ColumnNames prediction_columns(const ModelInfo& model);
CsvWriter& add_prediction(CsvWriter& table, const std::string& slide_id, std::span<const double> probabilities,
                          const ModelInfo& model);
std::map<std::string, std::vector<double>> read_predictions(const std::filesystem::path& path, const ModelInfo& model);

// Writes a slide's tiles.csv and, if the tiles' places are known, slide.json and tiles.geojson.
void write_tile_outputs(const std::filesystem::path& folder, const SlideScores& scores, const ModelInfo& model);
// The layout and the tile probabilities from such a folder, for a model of two classes.
SlideScores read_tile_probabilities(const std::filesystem::path& folder);

}  // namespace milgrad
