#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "milgrad/kernels/error.h"

namespace milgrad {

// How well scores put the items of one class above the others. Sorts once, so that resampling only changes `weights`:
// how many times each item counts, or empty for once each. A figure is NaN where a class that it needs is absent.
class Ranking {
 public:
  // The positives and negatives whose score is `threshold` or more.
  struct Step {
    double threshold = INFINITY;
    double positives = 0;
    double negatives = 0;
  };

  Ranking(std::span<const double> scores, std::span<const int> labels, int positive_label = 1) {
    require(scores.size() == labels.size(), "{} scores for {} labels", scores.size(), labels.size());
    for (size_t i = 0; i < scores.size(); ++i) {
      require(!std::isnan(scores[i]), "score {} is NaN", i);
      items_.push_back({scores[i], i, labels[i] == positive_label});
    }
    std::ranges::sort(items_, std::greater(), &Item::score);
  }

  // Calls visit(previous, step) at each distinct score, from the highest down. Returns the last step: the totals.
  template <class Visit>
  Step sweep(Visit visit, std::span<const int> weights = {}) const {
    Step previous;
    Step step;
    for (size_t i = 0; i < items_.size(); ++i) {
      const Item& item = items_[i];
      const int weight = weights.empty() ? 1 : weights[item.index];
      if (item.positive) {
        step.positives += weight;
      } else {
        step.negatives += weight;
      }
      if (i + 1 < items_.size() && items_[i + 1].score == item.score) continue;
      step.threshold = item.score;
      visit(previous, step);
      previous = step;
    }
    return step;
  }

  // The area under the ROC curve. A tie counts a half.
  double auc(std::span<const int> weights = {}) const {
    double area = 0;
    const auto add = [&](const Step& a, const Step& b) {
      area += (b.negatives - a.negatives) * (a.positives + b.positives) / 2;
    };
    const Step total = sweep(add, weights);
    return area / (total.positives * total.negatives);
  }

  // The step sum under the precision-recall curve, with no interpolation.
  double average_precision(std::span<const int> weights = {}) const {
    double area = 0;
    const auto add = [&](const Step& a, const Step& b) {
      if (b.positives > a.positives) area += (b.positives - a.positives) * b.positives / (b.positives + b.negatives);
    };
    const Step total = sweep(add, weights);
    return area / total.positives;
  }

 private:
  struct Item {
    double score;
    size_t index;
    bool positive;
  };
  std::vector<Item> items_;
};

}  // namespace milgrad
