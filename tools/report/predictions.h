#pragma once

#include "milgrad/tools/inference/model_file.h"
#include "milgrad/tools/inference/slide_scores.h"
#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/table/table.h"

// The files that hold a model's predictions, written and read back.
namespace milgrad {

// The subfolder for a slide's files. It has the slide's id, unless one of the folder's own files has that name.
std::string slide_folder(const std::string& slide_id);

// A row of predictions.csv or of patients.csv.
struct Prediction {
  std::vector<double> predictions;
  std::string patient;                             // Of a slide. Empty if unknown.
  double unfamiliarity = NAN, disagreement = NAN;  // As in Scores.

  static Prediction of(const Scores& scores, std::string patient = {}) {
    return {scores.predictions, std::move(patient), scores.unfamiliarity, scores.disagreement};
  }
  bool unfamiliar() const { return unfamiliarity > 1; }
};
using Predictions = std::map<std::string, Prediction>;

// What a table's rows are, and so its name and its first column.
struct PredictionTable {
  std::string file, id_column;

  bool operator==(const PredictionTable&) const = default;
};
inline const PredictionTable kSlideTable{"predictions.csv", "slide_id"};
inline const PredictionTable kPatientTable{"patients.csv", "case_id"};

// Each row starts with its id and the target's columns.
ColumnNames prediction_columns(const PredictionTable& table, const ModelInfo& model);
void add_prediction(CsvWriter& row, const std::string& id, const std::vector<double>& predictions,
                    const ModelInfo& model, double threshold);
// From `predict`, it ends with these.
inline const ColumnNames kTrustColumns = {"unfamiliar", "unfamiliarity", "disagreement"};
void add_trust(CsvWriter& row, const Prediction& prediction);

// Empty if the folder has no such table, as milgrad 0.1.0 wrote none of patients.
Predictions read_predictions(const std::filesystem::path& folder, const PredictionTable& kind, const ModelInfo& model);

// Writes a slide's tiles.csv and, if the tiles' places are known, slide.json and tiles.geojson.
void write_tile_outputs(const OutputFolder& folder, const std::string& slide_id, const SlideScores& scores,
                        const ModelInfo& model);

// The layout and the tiles' scores from a slide's subfolder. Where the table has only the shown class's values, every
// class gets them.
SlideScores read_tile_scores(const std::filesystem::path& subfolder, const ModelInfo& model);

}  // namespace milgrad
