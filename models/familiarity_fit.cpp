// summarise_features(): samples tiles, fits a cloud to them, and sets the limits on held-out patients.

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <optional>

#include "milgrad/engine/ops.h"
#include "milgrad/engine/random.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/familiarity.h"
#include "milgrad/models/stored.h"

namespace milgrad {
namespace {

constexpr uint64_t kSummarySeed = 1;

// These bound the time and the memory, whatever the cohort.
constexpr size_t kMostSampledSlides = 1024;
constexpr int64_t kTilesInCloud = 8192;
constexpr int64_t kMostTilesOfSlide = 256;  // Else one large slide would outweigh a small cohort.

// A held-out slide is measured on this many tiles, and larger bags get no tighter a limit. If they did, a large enough
// bag would be flagged for a difference that is slight beside those between one slide's tiles.
constexpr int64_t kTilesInHeldOutBag = 32;

constexpr int kHeldOutGroups = 5;
constexpr double kUsualShare = 0.97;

constexpr int64_t kMostDirections = 64;
constexpr int64_t kTilesPerDirection = 16;  // With as many directions as tiles, they would spell the tiles out.
constexpr int kDirectionRounds = 4;

// Added to each channel's variance, as a share of the median channel's, so that a constant one has a spread.
constexpr double kVarianceFloor = 0.1;

// Added to each direction's variance, in mean channel variances. Other tissues differ along the main directions too,
// and a plain Mahalanobis distance forgives too much of that.
constexpr double kCloudRidge = 3;

// A slide this many times as far as the median one is left out of the clouds. Else one slide with corrupt features
// could widen every spread, and nothing would be flagged.
constexpr double kWildDistance = 3;

struct SampledSlide {
  int patient = 0;  // Numbered anew, in random order.
  int64_t width = 0;
  std::vector<float> values;  // [tiles, width], with the tiles in random order.
  bool wild = false;

  int group() const { return patient % kHeldOutGroups; }
  std::span<const float> first_tiles(int64_t most) const {
    return std::span(values).first(std::min(std::ssize(values), most * width));
  }
};

// One slide of each patient, then a second of each, and so on, while there is room.
std::vector<size_t> slides_to_sample(const std::vector<TrainingSlide>& slides, Random random) {
  std::vector<size_t> order;
  for (size_t i = 0; i < slides.size(); ++i) {
    if (slides[i].tiles > 0) order.push_back(i);
  }
  random.shuffle(order);

  std::map<int, int> slides_of_patient;
  std::vector<std::pair<int, size_t>> turns;  // A slide's turn among its patient's, and its place in `order`.
  for (size_t place = 0; place < order.size(); ++place) {
    int& earlier = slides_of_patient[slides[order[place]].patient];
    turns.emplace_back(earlier, place);
    ++earlier;
  }
  std::ranges::sort(turns);
  turns.resize(std::min(turns.size(), kMostSampledSlides));

  std::vector<size_t> chosen;
  chosen.reserve(turns.size());
  for (const auto& [turn, place] : turns) chosen.push_back(order[place]);
  return chosen;
}

std::vector<float> random_tiles(const Tensor& bag, int64_t most, Random random) {
  std::vector<int32_t> rows(bag.dim(0));
  std::iota(rows.begin(), rows.end(), 0);
  random.shuffle(rows);
  rows.resize(std::min(bag.dim(0), most));
  return gather(bag, Tensor::from_indices(bag.device(), rows)).floats();
}

// Each slide's part in a cloud.
int64_t cloud_tiles_of_slide(int64_t slides) { return std::min(kTilesInCloud / slides, kMostTilesOfSlide); }

std::vector<SampledSlide> sample_cohort(const std::vector<TrainingSlide>& slides,
                                        const std::function<Tensor(size_t slide)>& features) {
  const Random random(kSummarySeed);
  const std::vector<size_t> chosen = slides_to_sample(slides, random);
  if (chosen.empty()) return {};
  const int64_t most_tiles = std::max(cloud_tiles_of_slide(std::ssize(chosen)), kTilesInHeldOutBag);

  std::map<int, int> new_numbers;
  std::vector<SampledSlide> sample;
  for (const size_t index : chosen) {
    const Tensor bag = features(index);
    const bool fits = bag.rank() == 2 && bag.size() > 0 && (sample.empty() || bag.dim(1) == sample[0].width);
    require(fits, "training slide {} has features of shape {}, which don't fit the cohort's", index + 1,
            to_string(bag.shape()));
    std::vector<float> values = random_tiles(bag, most_tiles, random.fork(index));
    require(first_non_finite(values) < 0, "training slide {} has a NaN or an infinity in its features", index + 1);

    const int patient = slides[index].patient;
    const int next_number = static_cast<int>(new_numbers.size());
    new_numbers.try_emplace(patient, next_number);
    sample.push_back({.patient = new_numbers[patient], .width = bag.dim(1), .values = std::move(values)});
  }
  return sample;
}

// The least value that more than `share` of them don't exceed.
double value_at_share(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * values.size())];
}

// A cloud without its directions, or none if all tiles are the same. Doubles hold the square of any float.
std::optional<FeatureCloud> fit_channels(const Device& device, const std::vector<std::span<const float>>& tiles) {
  const int64_t width = std::ssize(tiles[0]);
  std::vector<double> centre(width);
  for (const std::span<const float> tile : tiles) {
    for (int64_t c = 0; c < width; ++c) centre[c] += tile[c];
  }
  for (double& total : centre) total /= tiles.size();

  std::vector<double> squares(width);
  for (const std::span<const float> tile : tiles) {
    for (int64_t c = 0; c < width; ++c) {
      const double deviation = tile[c] - centre[c];
      squares[c] += deviation * deviation;
    }
  }

  std::vector<double> varying = squares;
  std::erase(varying, 0.0);
  if (varying.empty()) return std::nullopt;
  const double floor = kVarianceFloor * value_at_share(varying, 0.5);

  std::vector<double> spread(width);
  for (int64_t c = 0; c < width; ++c) {
    const double deviation = std::sqrt((squares[c] + floor) / tiles.size());
    spread[c] = std::clamp<double>(deviation, std::numeric_limits<float>::min(), std::numeric_limits<float>::max());
  }
  return FeatureCloud{.centre = Tensor::from_doubles(device, {width}, centre),
                      .spread = Tensor::from_doubles(device, {width}, spread)};
}

// Gram-Schmidt. A row that adds only rounding errors to the earlier ones becomes zeros.
Tensor orthonormal_rows(const Tensor& matrix) {
  constexpr double kLeastNewLength = 1e-5;
  const int64_t width = matrix.dim(1);
  const auto dot = [width](auto a, auto b) { return std::transform_reduce(a, a + width, b, 0.0); };

  std::vector<double> values = matrix.values();
  for (auto row = values.begin(); row != values.end(); row += width) {
    const double whole_length = std::sqrt(dot(row, row));
    for (auto earlier = values.begin(); earlier != row; earlier += width) {
      const double overlap = dot(row, earlier);
      for (int64_t c = 0; c < width; ++c) row[c] -= overlap * earlier[c];
    }
    const double new_length = std::sqrt(dot(row, row));
    const double scale = new_length > kLeastNewLength * whole_length ? 1 / new_length : 0;
    for (int64_t c = 0; c < width; ++c) row[c] *= scale;
  }
  return Tensor::from_doubles(matrix.device(), matrix.shape(), values);
}

// Orthogonal iteration: each product with the covariance turns the rows towards its leading eigenvectors. A few rounds
// leave those of similar variance mixed, which does no harm, since they get similar weights.
Tensor main_directions(const Tensor& standard) {
  const int64_t width = standard.dim(1);
  const int64_t rank = std::clamp<int64_t>(standard.dim(0) / kTilesPerDirection, 1, std::min(width, kMostDirections));
  std::vector<float> start(rank * width);
  Random random(kSummarySeed);
  for (float& value : start) value = random.normal();

  Tensor directions = Tensor::from(standard.device(), {rank, width}, start);
  for (int round = 0; round < kDirectionRounds; ++round) {
    const Tensor along = matmul(standard, directions, Transpose::kSecond);
    directions = orthonormal_rows(matmul(along, standard, Transpose::kFirst));
  }
  return directions;
}

// Fits a cloud to all the slides, or to those outside one group of patients.
std::optional<FeatureCloud> fit_cloud(const std::vector<SampledSlide>& sample, std::optional<int> held_out_group) {
  const int64_t width = sample[0].width;
  std::vector<std::span<const float>> slides, tiles;
  for (const SampledSlide& slide : sample) {
    if (slide.wild || slide.group() == held_out_group) continue;
    const std::span<const float> values = slide.first_tiles(cloud_tiles_of_slide(std::ssize(sample)));
    slides.push_back(values);
    for (size_t first = 0; first < values.size(); first += width) tiles.push_back(values.subspan(first, width));
  }
  const Device device = Device::cpu();  // Its pool of memory ends with this cloud.
  std::optional<FeatureCloud> cloud = fit_channels(device, tiles);
  if (!cloud) return std::nullopt;

  // Slide by slide, since each step of standardise() would copy the whole matrix.
  const Tensor standard = Tensor::empty(device, {std::ssize(tiles), width}, DType::kF32);
  int64_t filled = 0;
  double squares = 0;
  for (const std::span<const float> values : slides) {
    const Tensor part = cloud->standardise(Tensor::from(device, {std::ssize(values) / width, width}, values));
    standard.detached_view(filled, part.shape()).copy_from(part);
    squares += sum(sum(part * part, 1)).item();
    filled += part.size();
  }

  const Tensor directions = main_directions(standard);
  const Tensor along = matmul(directions, standard, Transpose::kSecond);
  const Tensor variance = mean(along * along, 1);
  const double ridge = kCloudRidge * squares / static_cast<double>(standard.size());
  if (!(ridge > 0)) return std::nullopt;  // The tiles differ by less than float32 can work with.
  // With the covariance C, the squared distance is ridge * z' (C + ridge * I)^-1 z. Along a direction of variance v,
  // that keeps ridge / (v + ridge) of z's square, and forgives the rest.
  cloud->directions = directions * sqrt(variance / (variance + ridge));
  return cloud;
}

// The distances of one slide's tiles from a cloud that has seen none of its patient's.
struct HeldOutBag {
  std::vector<float> distances;

  double size() const { return static_cast<double>(distances.size()); }
  double mean() const { return std::accumulate(distances.begin(), distances.end(), 0.0) / size(); }
};

// A bag for each slide, or none if a cloud can't be fitted.
std::vector<HeldOutBag> measure_held_out(const std::vector<SampledSlide>& sample) {
  std::vector<HeldOutBag> bags(sample.size());
  for (int group = 0; group < kHeldOutGroups; ++group) {
    const std::optional<FeatureCloud> cloud = fit_cloud(sample, group);
    if (!cloud) return {};
    for (size_t i = 0; i < sample.size(); ++i) {
      if (sample[i].group() != group) continue;
      const std::span<const float> values = sample[i].first_tiles(kTilesInHeldOutBag);
      const Shape shape = {std::ssize(values) / sample[i].width, sample[i].width};
      bags[i].distances = cloud->distances(Tensor::from(cloud->centre.device(), shape, values));
    }
  }
  return bags;
}

// Each group has its own median, because a wild slide shrinks the distances of all groups but its own.
void mark_wild_slides(const std::vector<HeldOutBag>& bags, std::vector<SampledSlide>& sample) {
  std::map<int, std::vector<double>> means_of_group;
  for (size_t i = 0; i < bags.size(); ++i) means_of_group[sample[i].group()].push_back(bags[i].mean());
  std::map<int, double> medians;
  for (const auto& [group, means] : means_of_group) medians[group] = value_at_share(means, 0.5);
  for (size_t i = 0; i < bags.size(); ++i) sample[i].wild = bags[i].mean() > kWildDistance * medians[sample[i].group()];
}

double limit_of_tiles(const std::vector<HeldOutBag>& bags) {
  std::vector<double> distances;
  for (const HeldOutBag& bag : bags) distances.insert(distances.end(), bag.distances.begin(), bag.distances.end());
  return value_at_share(distances, kUsualShare);
}

// Slides differ, and a mean of few tiles is noisy besides. As variances do, the two add up in the margin by which a
// bag of n tiles may exceed the typical one:
//   margin(n)^2 = slide_term + (tile_term - slide_term) / n.
// tile_term makes the limit of one tile `tile_limit`. slide_term is the least that lets the usual share of bags pass.
// Only percentiles are used, so that a few odd training slides can't raise the limits.
std::vector<float> limits_of_bags(const std::vector<HeldOutBag>& bags, double tile_limit) {
  std::vector<double> means;
  std::vector<double> sizes;
  for (const HeldOutBag& bag : bags) {
    means.push_back(bag.mean());
    sizes.push_back(bag.size());
  }
  const double typical = value_at_share(means, 0.5);
  const auto squared_excess = [typical](double distance) { return std::pow(std::max(distance - typical, 0.0), 2); };
  const double tile_term = squared_excess(tile_limit);

  std::vector<double> needed;  // The slide_term that puts each bag at its limit. It has no effect on a single tile's.
  for (const HeldOutBag& bag : bags) {
    const double n = bag.size();
    if (n > 1) needed.push_back((n * squared_excess(bag.mean()) - tile_term) / (n - 1));
  }
  const double slide_term = needed.empty() ? 0 : std::max(value_at_share(needed, kUsualShare), 0.0);

  const double median_size = value_at_share(sizes, 0.5);  // Too few bags may be larger to justify a tighter limit.
  std::vector<float> limits;
  for (int n = 1; n <= median_size; ++n) {
    const double margin = std::sqrt(slide_term + std::max(tile_term - slide_term, 0.0) / n);
    limits.push_back(typical + margin);
  }
  return limits;
}

}  // namespace

StateDict summarise_features(const std::vector<TrainingSlide>& slides,
                             const std::function<Tensor(size_t slide)>& features) {
  std::vector<SampledSlide> sample = sample_cohort(slides, features);
  int patients = 0;
  for (const SampledSlide& slide : sample) patients = std::max(patients, slide.patient + 1);
  if (patients < kHeldOutGroups) return {};

  std::vector<HeldOutBag> bags = measure_held_out(sample);
  mark_wild_slides(bags, sample);
  // Wild slides still count towards the limits, in case such slides are common.
  if (std::ranges::any_of(sample, &SampledSlide::wild)) bags = measure_held_out(sample);
  const std::optional<FeatureCloud> cloud = fit_cloud(sample, std::nullopt);
  if (bags.empty() || !cloud) return {};

  const float tile_limit = limit_of_tiles(bags);
  const std::vector<float> bag_limits = limits_of_bags(bags, tile_limit);
  if (!(tile_limit > 0 && bag_limits.back() > 0)) return {};

  StateDict summary;
  summary.tensors["centre"] = to_stored(cloud->centre);
  summary.tensors["spread"] = to_stored(cloud->spread);
  summary.tensors["directions"] = to_stored(cloud->directions);
  summary.tensors["tile_limit"] = StoredTensor::from_floats({1}, {tile_limit});
  summary.tensors["bag_limits"] = StoredTensor::from_floats({std::ssize(bag_limits)}, bag_limits);
  return summary;
}

}  // namespace milgrad
