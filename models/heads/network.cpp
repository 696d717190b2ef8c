#include "milgrad/models/heads/network.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "milgrad/kernels/error.h"
#include "milgrad/models/registry.h"

namespace milgrad {

// Several branches that are not one an output are averaged.
TileMaps Head::maps(const HeadOutput& output) const {
  if (!output.attention || output.attention.dim(1) == output.logits.dim(1)) return {.attention = output.attention};
  return {.attention = mean(output.attention, 1)};
}

Network::Network(const Device& device, HeadConfig config, uint64_t seed, Parameters::Source source)
    : config_(std::move(config)),
      parameters_(device, seed, std::move(source)),
      head_(make_head(parameters_, config_)) {}

HeadOutput Network::forward(const Tensor& features, const Segments& bags, Noise& noise) const {
  HeadOutput output = head_->forward(features, bags, noise);
  const Shape wanted{bags.count(), config_.outputs};
  if (!output.logits || output.logits.shape() != wanted) {
    fail("the head '{}' gave logits of {}, and they must be [bags, outputs], here {}", config_.name,
         output.logits ? to_string(output.logits.shape()) : "nothing", to_string(wanted));
  }
  return output;
}

HeadOutput Network::forward(const Tensor& one_bag, Noise& noise) const {
  const std::array sizes{one_bag.dim(0)};
  return forward(one_bag, Segments(one_bag.device(), sizes), noise);
}

Scores Network::score(const Tensor& one_bag, const Target& target, const OutputScale& scale) const {
  // On a CPU, a part's activations stay in cache. A GPU wants few launches.
  constexpr int64_t kCpuPartTiles = 2048;
  constexpr int64_t kGpuPartTiles = 16384;
  const GradMode off(false);
  const int64_t part_tiles = one_bag.device().info().on_host ? kCpuPartTiles : kGpuPartTiles;
  const bool in_parts = head_->pools_linearly() && one_bag.dim(0) > part_tiles;
  return target.link(in_parts ? score_in_parts(one_bag, part_tiles) : score_whole(one_bag), scale);
}

std::vector<double> Network::probe() const {
  constexpr int64_t kTiles = 9;
  const GradMode off(false);
  Random random(1);
  std::vector<float> values(kTiles * config_.inputs);
  for (float& value : values) value = random.uniform();
  Noise none;
  return forward(to_storage(Tensor::from(parameters_.device(), {kTiles, config_.inputs}, values)), none)
      .logits.values();
}

Scores Network::score_whole(const Tensor& features) const {
  Noise none;
  const HeadOutput output = forward(features, none);
  const TileMaps maps = head_->maps(output);
  const int64_t tiles = features.dim(0);
  return {.predictions = output.logits.values(),
          .tiles = tiles,
          .attention = map_values(maps.attention, tiles, "attention"),
          .evidence = map_values(maps.evidence, tiles, "evidence"),
          .tile_probability = map_values(maps.probability, tiles, "probability")};
}

std::vector<float> Network::map_values(const Tensor& map, int64_t tiles, const char* name) const {
  if (!map) return {};
  const Shape wanted{tiles, config_.outputs};
  if (map.shape() == wanted) return map.floats();
  require(map.shape() == Shape{tiles, 1}, "the head '{}' gave a map of {} of {}, and it must be {} or have one column",
          config_.name, name, to_string(map.shape()), to_string(wanted));
  return (map + Tensor::full(map.device(), {config_.outputs}, 0)).floats();
}

// A large bag's activations would take as much memory again as its features. Its logits are its parts', weighted by
// each part's share of the attention.
Scores Network::score_in_parts(const Tensor& features, int64_t part_tiles) const {
  const int64_t tiles = features.dim(0);
  const int64_t outputs = config_.outputs;
  Scores whole{.predictions = std::vector<double>(outputs), .tiles = tiles};
  std::vector<std::vector<double>> part_logits;
  for (int64_t first = 0; first < tiles; first += part_tiles) {
    const Scores part = score_whole(slice(features, 0, first, std::min(part_tiles, tiles - first)));
    part_logits.push_back(part.predictions);
    for (const auto field : {&Scores::attention, &Scores::evidence, &Scores::tile_probability})
      (whole.*field).insert((whole.*field).end(), (part.*field).begin(), (part.*field).end());
  }
  require(!whole.attention.empty(), "the head '{}' pools linearly, so it must give an attention map", config_.name);

  for (int64_t output = 0; output < outputs; ++output) {
    const auto attention = [&](int64_t tile) -> double { return whole.attention[tile * outputs + output]; };
    double highest = -INFINITY;
    for (int64_t tile = 0; tile < tiles; ++tile) highest = std::max(highest, attention(tile));
    std::vector<double> shares(part_logits.size());
    for (int64_t tile = 0; tile < tiles; ++tile) shares[tile / part_tiles] += std::exp(attention(tile) - highest);
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    for (double& share : shares) share /= total;

    for (size_t part = 0; part < shares.size(); ++part)
      whole.predictions[output] += shares[part] * part_logits[part][output];
    if (whole.evidence.empty()) continue;
    for (int64_t tile = 0; tile < tiles; ++tile) whole.evidence[tile * outputs + output] *= shares[tile / part_tiles];
  }
  return whole;
}

}  // namespace milgrad
