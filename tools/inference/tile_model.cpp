#include "milgrad/tools/inference/tile_model.h"

#include "milgrad/kernels/error.h"
#include "milgrad/models/stored.h"

namespace milgrad {

void TileModel::describe_in(ModelInfo& info) const {
  const auto flag = [](bool value) { return value ? "1" : "0"; };
  info.architecture = kPixelArchitecture;
  info.identity.tile_size = tile_size;
  info.tile_head = true;
  info.extra = {{"backbone", net.backbone.name},       {"attention", flag(net.attention)},
                {"deep_head", flag(net.deep_head)},    {"linear_pooling", flag(net.pooling == Pooling::kLinear)},
                {"raw_pixels", flag(net.raw_pixels)},  {"macenko", flag(macenko)},
                {"bag_size", std::to_string(bag_size)}};
}

TileModel TileModel::of(const Model& model) {
  const ModelInfo& info = model.info;
  const auto number = [&](const char* name) { return number_setting(info.extra, name, 0, model.weights.source); };
  const int size = info.identity.tile_size;
  require(size >= kLeastTile && size <= kMostTile && number("bag_size") >= 1 && number("bag_size") <= INT32_MAX,
          "{}: its tile size or bag size is damaged", model.weights.source);
  return {.net = {.backbone = {setting(info.extra, "backbone")},
                  .classes = std::ssize(info.classes),
                  .attention = number("attention") == 1,
                  .pooling = number("linear_pooling") == 1 ? Pooling::kLinear : Pooling::kSoftmax,
                  .raw_pixels = number("raw_pixels") == 1,
                  .deep_head = number("deep_head") == 1},
          .tile_size = size,
          .bag_size = static_cast<int>(number("bag_size")),
          .macenko = number("macenko") == 1};
}

TileNet TileModel::load(const Device& device, const StateDict& weights, const std::string& prefix) const {
  return {device, net, 0, stored_source(weights, prefix), stored_source(weights, prefix)};
}

}  // namespace milgrad
