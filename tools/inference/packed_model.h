#pragma once

#include "milgrad/tools/features/slide_encoder.h"
#include "milgrad/tools/inference/model_file.h"

// A model file that also holds its encoder, and so predicts from slides with no other file and no network.
namespace milgrad {

// What is unset follows the model, and what is set must agree with it. Fails if neither says how features are made.
Model pack_encoder(Model model, EncoderOptions encoder, const TilingOptions& tiling, const Monitor& monitor);

std::optional<StateDict> packed_encoder(const Model& model);

}  // namespace milgrad
