#pragma once

#include "milgrad/tools/inference/model_file.h"
#include "milgrad/tools/inference/slide_scores.h"
#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/table/table.h"

// The files that hold a model's predictions, written and read back.
namespace milgrad {

// The subfolder for a slide's files. It has the slide's id, unless one of the folder's own files has that name.
std::string slide_folder(const std::string& slide_id);

struct SlidePrediction {
  std::vector<double> predictions;
  std::string patient;  // If `predict` had a slide table.
};
using Predictions = std::map<std::string, SlidePrediction>;

// Each row of predictions.csv starts with slide_id and the target's columns.
ColumnNames prediction_columns(const ModelInfo& model);
void add_prediction(CsvWriter& table, const std::string& slide_id, const std::vector<double>& predictions,
                    const ModelInfo& model, double threshold);
Predictions read_predictions(const std::filesystem::path& path, const ModelInfo& model);

// Writes a slide's tiles.csv and, if the tiles' places are known, slide.json and tiles.geojson.
void write_tile_outputs(const OutputFolder& folder, const std::string& slide_id, const SlideScores& scores,
                        const ModelInfo& model);

// The layout and the tiles' scores from a slide's subfolder. Where the table has only the shown class's values, every
// class gets them.
SlideScores read_tile_scores(const std::filesystem::path& subfolder, const ModelInfo& model);

}  // namespace milgrad
