#include "milgrad/models/familiarity.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "milgrad/engine/ops.h"
#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

// A tile whose squares overflow float32 gets this distance. One such tile still flags the largest of bags.
constexpr double kMostDistance = 1e12;

// A bag is worked in parts of about this many values, which stay in a CPU's cache.
constexpr int64_t kValuesInPart = 1 << 18;

std::vector<float> squared_lengths(const Tensor& rows) { return sum(rows * rows, 1).floats(); }

// The extent of the first axis, which only the file knows. StateDict::floats() reports a missing or misshapen tensor.
int64_t stored_length(const StateDict& stored, const std::string& name) {
  const auto found = stored.tensors.find(name);
  if (found == stored.tensors.end() || found->second.shape.empty()) return 1;
  return std::max<int64_t>(found->second.shape[0], 1);
}

std::vector<float> stored_positives(const StateDict& stored, const std::string& name, int64_t count) {
  std::vector<float> values = stored.floats(name, {count});
  require(std::ranges::min(values) > 0, "{}: '{}' is damaged: its values must be above 0", stored.source, name);
  return values;
}

std::vector<float> stored_directions(const StateDict& stored, const std::string& name, int64_t width) {
  std::vector<float> values = stored.floats(name, {stored_length(stored, name), width});
  for (auto row = values.begin(); row != values.end(); row += width) {
    const double squared_length = std::inner_product(row, row + width, row, 0.0);
    require(squared_length <= 1, "{}: '{}' is damaged: a row is longer than 1", stored.source, name);
  }
  return values;
}

}  // namespace

Tensor FeatureCloud::standardise(const Tensor& tiles) const { return (tiles - centre) / spread; }

std::vector<float> FeatureCloud::distances(const Tensor& tiles) const {
  const GradMode no_gradients(false);
  const int64_t count = tiles.dim(0);
  const int64_t width = tiles.dim(1);
  const int64_t tiles_in_part = std::max<int64_t>(kValuesInPart / width, 1);
  std::vector<float> result(count);
  for (int64_t first = 0; first < count; first += tiles_in_part) {
    const int64_t rows = std::min(tiles_in_part, count - first);
    const Tensor standard = standardise(tiles.detached_view(first * width, {rows, width}));
    const std::vector<float> whole = squared_lengths(standard);
    const std::vector<float> forgiven = squared_lengths(matmul(standard, directions, Transpose::kSecond));
    for (int64_t row = 0; row < rows; ++row) {
      const double squares = whole[row] - forgiven[row];  // Rounding can take it below 0.
      const double distance = std::isfinite(squares) ? std::sqrt(std::max(squares, 0.0) / width) : kMostDistance;
      result[first + row] = std::min(distance, kMostDistance);
    }
  }
  return result;
}

Familiarity::Familiarity(const Device& device, const StateDict& stored, const std::string& prefix, int64_t width) {
  cloud_.centre = Tensor::from(device, {width}, stored.floats(prefix + "centre", {width}));
  cloud_.spread = Tensor::from(device, {width}, stored_positives(stored, prefix + "spread", width));
  const std::vector<float> directions = stored_directions(stored, prefix + "directions", width);
  cloud_.directions = Tensor::from(device, {std::ssize(directions) / width, width}, directions);
  tile_limit_ = stored_positives(stored, prefix + "tile_limit", 1)[0];
  bag_limits_ = stored_positives(stored, prefix + "bag_limits", stored_length(stored, prefix + "bag_limits"));
}

void Familiarity::rate(const Tensor& bag, Scores& scores) const {
  const profiler::Span stage("rate familiarity");
  const int64_t width = cloud_.centre.size();
  const bool fits = bag.rank() == 2 && bag.dim(0) > 0 && bag.dim(1) == width;
  require(fits, "a bag of shape {} can't be rated: it needs one or more tiles of {} features", to_string(bag.shape()),
          width);

  const std::vector<float> distances = cloud_.distances(bag);
  const double mean_distance = std::accumulate(distances.begin(), distances.end(), 0.0) / distances.size();
  const size_t size = std::min(distances.size(), bag_limits_.size());
  scores.unfamiliarity = mean_distance / bag_limits_[size - 1];

  scores.tile_unfamiliarity.clear();
  for (const float distance : distances) {
    scores.tile_unfamiliarity.push_back(std::min(distance / tile_limit_, std::numeric_limits<float>::max()));
  }
}

}  // namespace milgrad
