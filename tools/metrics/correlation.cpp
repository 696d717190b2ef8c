#include "milgrad/tools/metrics/correlation.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace milgrad {
namespace {

// Sorts once, so that a resample's ranks take one pass.
class RankedValues {
 public:
  explicit RankedValues(std::vector<double> values) : values_(std::move(values)), rising_(values_.size()) {
    std::iota(rising_.begin(), rising_.end(), 0);
    std::ranges::sort(rising_, {}, [&](size_t row) { return values_[row]; });
  }

  const std::vector<double>& values() const { return values_; }

  std::vector<double> ranks(std::span<const int> weights) const {
    std::vector<double> ranks(values_.size());
    double below = 0;
    for (size_t first = 0, end = 0; first < rising_.size(); first = end) {
      double tied = 0;
      for (; end < rising_.size() && values_[rising_[end]] == values_[rising_[first]]; ++end)
        tied += weights[rising_[end]];
      for (size_t i = first; i < end; ++i) ranks[rising_[i]] = below + (tied + 1) / 2;
      below += tied;
    }
    return ranks;
  }

 private:
  std::vector<double> values_;
  std::vector<size_t> rising_;
};

// Sums of squares and products about the means.
struct Moments {
  double count = 0, xx = 0, yy = 0, xy = 0;

  Moments(const std::vector<double>& x, const std::vector<double>& y, std::span<const int> weights) {
    // From a row that counts, so that equal values give exactly 0 and not rounding errors.
    const size_t origin = std::ranges::find_if(weights, [](int weight) { return weight > 0; }) - weights.begin();
    double x_sum = 0, y_sum = 0;
    for (size_t i = origin; i < x.size(); ++i) {
      const double dx = x[i] - x[origin];
      const double dy = y[i] - y[origin];
      count += weights[i];
      x_sum += weights[i] * dx;
      y_sum += weights[i] * dy;
      xx += weights[i] * dx * dx;
      yy += weights[i] * dy * dy;
      xy += weights[i] * dx * dy;
    }
    xx -= x_sum * x_sum / count;
    yy -= y_sum * y_sum / count;
    xy -= x_sum * y_sum / count;
  }

  double correlation() const { return xy / std::sqrt(xx * yy); }
};

}  // namespace

Measure regression_measure(const std::vector<double>& predicted, const std::vector<double>& truth) {
  const auto values = [x = RankedValues(predicted), y = RankedValues(truth)](std::span<const int> weights) {
    const Moments moments(x.values(), y.values(), weights);
    double squared_errors = 0;
    double absolute_errors = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      const double error = x.values()[i] - y.values()[i];
      squared_errors += weights[i] * error * error;
      absolute_errors += weights[i] * std::abs(error);
    }
    const double spearman = Moments(x.ranks(weights), y.ranks(weights), weights).correlation();
    const double r2 = moments.yy > 0 ? 1 - squared_errors / moments.yy : NAN;
    return std::vector{moments.correlation(), spearman, r2, absolute_errors / moments.count};
  };
  return {{"pearson", "spearman", "r2", "mae"}, values};
}

std::vector<double> mid_ranks(const std::vector<double>& values) {
  return RankedValues(values).ranks(std::vector(values.size(), 1));
}

// Over all shuffles, a correlation has a mean of 0 and a variance of 1 / (n − 1).
double association_p_value(const std::vector<double>& first, const std::vector<double>& second) {
  const Moments moments(first, second, std::vector(first.size(), 1));
  const double deviations = moments.correlation() * std::sqrt(moments.count - 1);
  return std::erfc(deviations / std::numbers::sqrt2) / 2;
}

std::vector<double> q_values(const std::vector<double>& p_values) {
  std::vector<size_t> rising(p_values.size());
  std::iota(rising.begin(), rising.end(), 0);
  std::erase_if(rising, [&](size_t test) { return std::isnan(p_values[test]); });
  std::ranges::sort(rising, {}, [&](size_t test) { return p_values[test]; });
  std::vector<double> rates(p_values.size(), NAN);
  double least = 1;
  for (size_t rank = rising.size(); rank > 0; --rank) {
    const size_t test = rising[rank - 1];
    least = std::min(least, p_values[test] * static_cast<double>(rising.size()) / static_cast<double>(rank));
    rates[test] = least;
  }
  return rates;
}

}  // namespace milgrad
