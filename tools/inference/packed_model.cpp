#include "milgrad/tools/inference/packed_model.h"

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr std::string_view kEncoderPrefix = "encoder.";

template <class Map>
Map encoder_entries(const Map& entries) {
  Map found;
  for (const auto& [name, value] : entries) {
    if (name.starts_with(kEncoderPrefix)) found[name.substr(kEncoderPrefix.size())] = value;
  }
  return found;
}

template <class Map>
void add_encoder_entries(Map& entries, const Map& added) {
  for (const auto& [name, value] : added) entries[std::string(kEncoderPrefix) + name] = value;
}

}  // namespace

Model pack_encoder(Model model, EncoderOptions encoder, const TilingOptions& tiling, const Monitor& monitor) {
  ModelInfo& info = model.info;
  const std::string& source = model.weights.source;
  if (info.reads_pixels()) fail<UsageError>("{}: reads pixels itself, and needs no other file", source);
  if (packed_encoder(model)) fail<UsageError>("{}: holds its encoder already", source);
  if (encoder.name.empty()) encoder.name = info.identity.encoder;
  if (encoder.weights.empty()) encoder.weights = info.encoder_weights;
  if (tiling.mpp || tiling.level) info.tiling = {tiling.mpp, tiling.level, info.tiling.size};
  if (tiling.size) info.tiling.size = tiling.size;
  if (encoder.name.empty() || encoder.weights.empty() || !info.tiling.size || !(info.tiling.mpp || info.tiling.level)) {
    fail<UsageError>(
        "{}: doesn't say how its features were made; state --encoder, --weights, --tile-size, and --mpp "
        "or --level",
        source);
  }

  if (!encoder.input_size && info.identity.input_size > 0) encoder.input_size = info.identity.input_size;
  require_input_size(encoder);

  // All that could fail in prediction fails here instead.
  const SlideCutter cutter({info.tiling});
  encoder.recorded = {info.identity.encoder, info.identity.weights_hash};
  const LoadedEncoder loaded = load_encoder(encoder, monitor.downloading());
  encoder.weights = loaded.source;
  encoder.packed = loaded.weights;
  const Monitor quiet;
  const SlideEncoder made(encoder, cutter.tile_size(), {.device = "cpu"}, quiet);
  FeatureIdentity identity = made.identity();
  identity.mpp = tiling.mpp.value_or(0);
  check_identity(info.identity, identity, "cannot use this encoder for the model");
  const int64_t inputs = model.head.inputs;
  require(made.width() == inputs, "{} gives {} features a tile, and the model takes {}", encoder.name, made.width(),
          inputs);

  if (info.identity.mpp > 0) identity.mpp = info.identity.mpp;
  info.identity = identity;
  info.encoder_weights = encoder.weights;
  add_encoder_entries(model.weights.tensors, encoder.packed->tensors);
  add_encoder_entries(info.extra, encoder.packed->metadata);
  return model;
}

std::optional<StateDict> packed_encoder(const Model& model) {
  StateDict encoder{model.weights.source, encoder_entries(model.weights.tensors), encoder_entries(model.info.extra)};
  if (encoder.tensors.empty()) return std::nullopt;
  return encoder;
}

}  // namespace milgrad
