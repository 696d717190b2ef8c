#include "milgrad/tools/metrics/survival_curves.h"

#include <algorithm>
#include <cmath>

namespace milgrad {
namespace {

// Fenwick's tree: counts by rank, where adding one and summing those under a rank each take log n steps.
class RankCounts {
 public:
  explicit RankCounts(size_t ranks) : sums_(ranks + 1) {}

  void add(int rank, int count) {
    for (int node = rank + 1; node < std::ssize(sums_); node += lowest_bit(node)) sums_[node] += count;
  }

  int under(int rank) const {
    int count = 0;
    for (int node = rank; node > 0; node -= lowest_bit(node)) count += sums_[node];
    return count;
  }

 private:
  static int lowest_bit(int node) { return node & -node; }

  std::vector<int> sums_;
};

class Concordance {
 public:
  Concordance(const std::vector<double>& risks, const std::vector<FollowUp>& patients) {
    std::vector<double> sorted = risks;
    std::ranges::sort(sorted);
    for (size_t row = 0; row < risks.size(); ++row) {
      const auto rank = static_cast<int>(std::ranges::lower_bound(sorted, risks[row]) - sorted.begin());
      latest_first_.push_back({patients[row], static_cast<int>(row), rank});
    }
    // One who is censored at the time of another's event has outlived that other.
    std::ranges::sort(latest_first_, {}, [](const Entry& entry) { return std::pair(-entry.time, entry.event); });
  }

  double index(std::span<const int> weights) const {
    RankCounts later(latest_first_.size());
    std::vector<int> later_of_rank(latest_first_.size());
    double later_count = 0, pairs = 0, concordant = 0;
    size_t added = 0;
    for (const Entry& entry : latest_first_) {
      const double weight = weights[entry.row];
      if (!entry.event || weight == 0) continue;
      // Two events at one time make no pair.
      for (; latest_first_[added].time > entry.time || !latest_first_[added].event; ++added) {
        const Entry& other = latest_first_[added];
        if (weights[other.row] == 0) continue;
        later.add(other.rank, weights[other.row]);
        later_of_rank[other.rank] += weights[other.row];
        later_count += weights[other.row];
      }
      pairs += weight * later_count;
      concordant += weight * (later.under(entry.rank) + later_of_rank[entry.rank] / 2.0);
    }
    return concordant / pairs;
  }

 private:
  struct Entry : FollowUp {
    int row, rank;
  };
  std::vector<Entry> latest_first_;
};

Estimate greenwood_interval(double survival, double variance_sum) {
  if (survival == 0 || survival == 1) return {survival, survival, survival};
  const double power = std::exp(kNormal975 * std::sqrt(variance_sum) / -std::log(survival));
  return {survival, std::pow(survival, power), std::pow(survival, 1 / power)};
}

std::vector<SurvivalStep>::const_iterator first_step_from(const std::vector<SurvivalStep>& curve, double time) {
  return std::ranges::lower_bound(curve, time, {}, &SurvivalStep::time);
}

}  // namespace

Measure concordance_measure(const std::vector<double>& risks, const std::vector<FollowUp>& patients) {
  return {{"c_index"}, [concordance = Concordance(risks, patients)](std::span<const int> weights) {
            return std::vector{concordance.index(weights)};
          }};
}

std::vector<SurvivalStep> kaplan_meier(std::vector<FollowUp> patients) {
  std::ranges::sort(patients, {}, &FollowUp::time);
  std::vector<SurvivalStep> curve;
  for (size_t i = 0; i < patients.size(); ++i) {
    if (curve.empty() || curve.back().time != patients[i].time)
      curve.push_back({.time = patients[i].time, .at_risk = static_cast<int>(patients.size() - i)});
    if (patients[i].event) {
      ++curve.back().events;
    } else {
      ++curve.back().censored;
    }
  }
  double survival = 1;
  double variance_sum = 0;
  for (SurvivalStep& step : curve) {
    const double survivors = step.at_risk - step.events;
    survival *= survivors / step.at_risk;
    variance_sum += step.events / (step.at_risk * survivors);
    step.survival = greenwood_interval(survival, variance_sum);
  }
  return curve;
}

int number_at_risk(const std::vector<SurvivalStep>& curve, double time) {
  const auto step = first_step_from(curve, time);
  return step == curve.end() ? 0 : step->at_risk;
}

LogRank log_rank_test(const std::vector<FollowUp>& first, const std::vector<FollowUp>& second) {
  std::vector<FollowUp> both = first;
  both.insert(both.end(), second.begin(), second.end());
  const std::vector<SurvivalStep> first_curve = kaplan_meier(first);
  auto excess = static_cast<double>(std::ranges::count(first, true, &FollowUp::event));
  double variance = 0;
  for (const SurvivalStep& step : kaplan_meier(both)) {
    const double share = 1.0 * number_at_risk(first_curve, step.time) / step.at_risk;
    excess -= step.events * share;
    if (step.at_risk > 1)
      variance += step.events * share * (1 - share) * (step.at_risk - step.events) / (step.at_risk - 1);
  }
  const double chi_square = variance > 0 ? excess * excess / variance : NAN;
  return {chi_square, std::erfc(std::sqrt(chi_square / 2))};
}

std::vector<double> excess_events(const std::vector<FollowUp>& patients) {
  const std::vector<SurvivalStep> curve = kaplan_meier(patients);
  std::vector<double> expected;
  double hazard_so_far = 0;
  for (const SurvivalStep& step : curve) {
    hazard_so_far += 1.0 * step.events / step.at_risk;
    expected.push_back(hazard_so_far);
  }
  std::vector<double> excess(patients.size());
  std::ranges::transform(patients, excess.begin(), [&](const FollowUp& patient) {
    return (patient.event ? 1 : 0) - expected[first_step_from(curve, patient.time) - curve.begin()];
  });
  return excess;
}

}  // namespace milgrad
