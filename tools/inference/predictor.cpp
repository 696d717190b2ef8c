#include "milgrad/tools/inference/predictor.h"

#include "milgrad/kernels/error.h"
#include "milgrad/tools/inference/feature_predictor.h"
#include "milgrad/tools/inference/packed_model.h"
#include "milgrad/tools/inference/tile_predictor.h"

namespace milgrad {

void Predictor::expect_tile_size(int given, int wanted) {
  if (given != wanted) fail<UsageError>("the tiles have {} pixels a side, and the model takes {}", given, wanted);
}

std::unique_ptr<Predictor> make_predictor(const Model& model, PredictorOptions options, const Monitor& monitor) {
  const ModelInfo& info = model.info;
  TilingOptions& tiling = options.cutting.tiling;
  if (!tiling.mpp && !tiling.level) tiling = {info.tiling.mpp, info.tiling.level, tiling.size};
  if (!tiling.size) tiling.size = info.tiling.size;
  if (options.encoder.name.empty()) options.encoder.name = info.identity.encoder;
  options.encoder.recorded = {info.identity.encoder, info.identity.weights_hash};
  if (!options.encoder.input_size && info.identity.input_size > 0)
    options.encoder.input_size = info.identity.input_size;
  if (options.encoder.weights.empty()) {
    options.encoder.weights = info.encoder_weights;
    options.encoder.packed = packed_encoder(model);
  }

  if (info.reads_pixels()) return make_tile_predictor(model, std::move(options), monitor);
  return std::make_unique<FeaturePredictor>(model, std::move(options), monitor);
}

}  // namespace milgrad
