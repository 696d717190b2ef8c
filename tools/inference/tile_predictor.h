#pragma once

#include "milgrad/tools/inference/predictor.h"

namespace milgrad {

// For a TileModel. It takes slides and folders of tiles. Slides of one patient, by the slide table or a TCGA barcode,
// are scored together, and each gets the patient's probabilities.
std::unique_ptr<Predictor> make_tile_predictor(const Model& model, PredictorOptions options, const Monitor& monitor);

}  // namespace milgrad
