#include "milgrad/models/end_to_end/tile_scoring.h"

#include <algorithm>
#include <numeric>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/statistics.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {
namespace {

constexpr int kScoredTogether = 32;

// `tiles` holds the features and scores of all of a patient's tiles.
Scores score_patient(const TileNet& net, const TileNetOutput& tiles, int64_t bag_size) {
  Noise none;
  const auto probabilities = [&](const TileNetOutput& rows, int64_t bags) {
    std::vector<float> values = softmax(net.classify(rows, bags, none).logits, 1).floats();
    require(first_non_finite(values) < 0, "the network gave a probability that is not finite");
    return values;
  };
  const int64_t count = tiles.features.dim(0), classes = net.config().classes;
  Scores score{.tiles = count, .tile_probability = probabilities(tiles, count)};
  std::vector<float> of_bags = score.tile_probability;
  if (tiles.scores) {
    std::vector<int32_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    Random(0).shuffle(order);
    const int64_t bags = std::max<int64_t>(count / bag_size, 1);
    order.resize(std::min(count, bags * bag_size));
    const Tensor rows = Tensor::from_indices(tiles.scores.device(), order);
    of_bags = probabilities({.features = gather(tiles.features, rows), .scores = gather(tiles.scores, rows)}, bags);
    for (const float value : tiles.scores.floats()) score.attention.insert(score.attention.end(), classes, value);
  }
  // a/Σa is the same for −a, so training may end with either sign.
  if (net.config().pooling == Pooling::kLinear && std::reduce(score.attention.begin(), score.attention.end()) < 0) {
    for (float& value : score.attention) value = -value;
  }
  for (int64_t c = 0; c < classes; ++c) {
    std::vector<double> column;
    for (size_t i = c; i < of_bags.size(); i += classes) column.push_back(of_bags[i]);
    score.predictions.push_back(median(column));
  }
  // The medians of more than two classes need not add up to one.
  const double total = std::reduce(score.predictions.begin(), score.predictions.end());
  for (double& probability : score.predictions) probability /= total;
  return score;
}

}  // namespace

std::vector<Scores> score_patients(const TileNet& net, const TileSource& source,
                                   const std::vector<TilePatient>& patients, int bag_size,
                                   const TileProgress& progress) {
  const profiler::Span stage("score");
  const GradMode off(false);
  const Device& device = net.parameters().device();
  std::vector<TileBatch> batches;
  int64_t total = 0, done = 0;
  for (const TilePatient& patient : patients) {
    require(patient.tiles > 0, "a patient has no tiles");
    total += patient.tiles;
    // A GPU tunes its kernels for each size of batch, so there the last tile fills up a patient's last batch.
    const int64_t padded = math::round_up(patient.tiles, device.info().on_host ? 1 : kScoredTogether);
    for (int tile = 0; tile < padded; ++tile) {
      if (tile % kScoredTogether == 0) batches.emplace_back();
      batches.back().tiles.push_back({patient.index, std::min(tile, patient.tiles - 1)});
    }
  }
  TileFeed feed(device, source, batches);
  std::vector<Scores> scores;
  for (const TilePatient& patient : patients) {
    std::vector<Tensor> features, attention;
    for (int first = 0; first < patient.tiles; first += kScoredTogether) {
      Noise none;
      const TileNetOutput part = net.embed(feed.next(), none);
      const int64_t rows = std::min(kScoredTogether, patient.tiles - first);
      features.push_back(to_real(slice(part.features, 0, 0, rows)));
      if (part.scores) attention.push_back(slice(part.scores, 0, 0, rows));
      done += rows;
      if (progress) progress(done, total);
    }
    const TileNetOutput tiles{.features = concat(features, 0),
                              .scores = attention.empty() ? Tensor() : concat(attention, 0)};
    scores.push_back(score_patient(net, tiles, bag_size));
  }
  return scores;
}

}  // namespace milgrad
