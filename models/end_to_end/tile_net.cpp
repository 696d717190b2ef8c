#include "milgrad/models/end_to_end/tile_net.h"

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

Parameters::Source either(const Parameters::Source& trunk, const Parameters::Source& head) {
  return [=](const std::string& name, const Shape& shape) {
    const Parameters::Source& source = name.starts_with("head.") ? head : trunk;
    return source ? source(name, shape) : std::nullopt;
  };
}

// FC, ReLU, dropout, FC, ReLU, FC: the shape of both the attention network and the classifier. The last, narrow layer
// is always in the real type.
Tensor three_layers(const std::vector<Linear>& layers, const Tensor& x, const math::Dropout& dropout) {
  return layers[2](to_real(layers[1](layers[0](to_storage(x), Activation::kRelu, dropout), Activation::kRelu)));
}

}  // namespace

TileNet::TileNet(const Device& device, const TileNetConfig& config, uint64_t seed, const Parameters::Source& trunk,
                 const Parameters::Source& head)
    : config_(config), parameters_(device, seed, either(trunk, head)), backbone_(parameters_, config.backbone) {
  const int64_t cells = config.cells * config.cells, logits = config.classes == 2 ? 1 : config.classes;
  const auto layer = [&](const char* name, int64_t inputs, int64_t outputs) {
    return Linear::uniform(parameters_, fmt::format("head.{}", name), inputs, outputs);
  };
  if (!config.attention && !config.deep_head && config.backbone.name != "vgg19") {
    classifier_ = {layer("classifier.0", backbone_.late_channels(), logits)};
    return;
  }
  feature_ = layer("feature", backbone_.late_channels() * cells, config.feature);
  classifier_ = {layer("classifier.0", config.feature, config.feature),
                 layer("classifier.1", config.feature, config.hidden), layer("classifier.2", config.hidden, logits)};
  if (!config.attention) return;
  attention_ = {layer("attention.0", backbone_.early_channels() * cells, config.hidden),
                layer("attention.1", config.hidden, config.hidden),
                Linear::uniform(parameters_, "head.attention.2", config.hidden, 1, /*has_bias=*/false)};
}

// For each tile, the last maps' means and then, for attention, the early maps'.
Tensor TileNet::pooled_maps(const Tensor& rgb, Statistics statistics) const {
  const PixelScale scale = config_.raw_pixels ? PixelScale{{0, 0, 0}, {1, 1, 1}} : kImageNetScale;
  const Tensor early = backbone_.early(normalise_pixels(rgb, scale), statistics);
  const Tensor late = mean_pool(backbone_.late(early, statistics), feature_ ? config_.cells : 1);
  return config_.attention ? concat({late, mean_pool(early, config_.cells)}, 1) : late;
}

// The last tiles keep their activations. The backward pass takes them first, which makes room to compute the others
// again.
Tensor TileNet::chunked_maps(const Tensor& rgb, int64_t chunk) const {
  const auto trunk = [this](const Tensor& tiles) { return pooled_maps(tiles, Statistics::kRunning); };
  if (chunk >= rgb.dim(0)) return trunk(rgb);
  const int64_t others = rgb.dim(0) - chunk, height = rgb.dim(1), width = rgb.dim(2);
  // Two pieces at least, since recompute() would keep a single one.
  const Tensor first = recompute(trunk, rgb.view({others, height, width, 3}), std::min(chunk, (others + 1) / 2));
  return concat({first, trunk(rgb.view(others * height * width * 3, {chunk, height, width, 3}))}, 0);
}

Tensor TileNet::maps(const Tensor& rgb, const Noise& noise, int64_t chunk) const {
  return noise.training() && uses_batch_statistics() ? pooled_maps(rgb, Statistics::kBatch) : chunked_maps(rgb, chunk);
}

TileNetOutput TileNet::embed_maps(const Tensor& maps, Noise& noise) const {
  if (!config_.attention) return {.features = feature_ ? (*feature_)(to_storage(maps)) : maps};
  const int64_t late = feature_->weight.dim(1);
  return {.features = (*feature_)(to_storage(slice(maps, 1, 0, late))),
          .scores = three_layers(attention_, slice(maps, 1, late, maps.dim(1) - late), noise.dropout(config_.dropout))};
}

TileNetOutput TileNet::classify(TileNetOutput tiles, int64_t bags, Noise& noise) const {
  require(config_.attention || bags == tiles.features.dim(0), "without attention, each tile is a bag");
  tiles.pooled =
      config_.attention ? attention_pool(tiles.scores, tiles.features, config_.pooling, bags) : tiles.features;
  const Tensor logits =
      feature_ ? three_layers(classifier_, tiles.pooled, noise.dropout(config_.dropout)) : classifier_[0](tiles.pooled);
  tiles.logits = config_.classes == 2 ? concat({Tensor::full(logits.device(), {bags, 1}, 0), logits}, 1) : logits;
  return tiles;
}

Tensor TileNetLoss::operator()(const TileNetOutput& output, const Tensor& labels) const {
  const int64_t bags = output.pooled.dim(0), tiles = output.features.dim(0), width = output.features.dim(1);
  Tensor loss = bag_loss(output.logits, labels);
  if (contrast == Contrast::kBags && bags > 1) return loss + nt_xent_bags(output.features, output.pooled, temperature);
  if (contrast != Contrast::kPairs) return loss;
  const Tensor repeated = reshape(output.pooled, {bags, 1, width}) + Tensor::full(loss.device(), {tiles / bags, 1}, 0);
  return loss + nt_xent_pairs(output.features, reshape(repeated, {tiles, width}), temperature);
}

}  // namespace milgrad
