#pragma once

#include "milgrad/kernels/math/scalar.h"

namespace milgrad::math {

// Formulas over a row are written for a team of workers: one on the CPU, a warp or part of one on the GPU.
struct Solo {
  static constexpr int kSize = 1;
  MILGRAD_FORMULA int rank() const { return 0; }
  template <class T>
  MILGRAD_FORMULA T sum(T value) const {
    return value;
  }
  template <class T>
  MILGRAD_FORMULA T max(T value) const {
    return value;
  }
};

// Which column is a row's target, and which is left out of its sum.
enum class Target {
  kLabel,    // Its label; none.
  kOwnBag,   // Rows are tiles and columns are bags: its own bag for both.
  kPartner,  // Rows and columns are the same 2N vectors: the one N rows away; itself.
};

// Cross-entropy, the smooth top-1 SVM and both forms of NT-Xent are all
//   scale · (log Σ_{j ≠ left out} exp((s_j + margin·[j ≠ y]) / τ) − s_y / τ).
struct LogSumLoss {
  Target target = Target::kLabel;
  double margin = 0;
  double temperature = 1;
  double scale = 1;

  static constexpr LogSumLoss smooth_svm(double margin = 1, double temperature = 1) {
    return {Target::kLabel, margin, temperature, temperature};
  }

  // Returns the share of `row` in the mean loss, and writes that share's gradient. A label out of range gives NaN.
  template <class T, class Team>
  MILGRAD_FORMULA T row_share(const Team& team, int64_t row, int64_t rows, int64_t columns, const int32_t* labels,
                              const T* scores, T* gradient) const {
    constexpr int64_t kNone = -1;
    int64_t y = 0, left_out = kNone;
    if (target == Target::kLabel) {
      y = labels[row];
    } else if (target == Target::kOwnBag) {
      y = row / (rows / columns);
      left_out = y;
    } else {
      y = (row + rows / 2) % rows;
      left_out = row;
    }
    const T* s = scores + row * columns;
    const T own = y >= 0 && y < columns ? s[y] : T{NAN};
    const T sharpness = 1 / static_cast<T>(temperature);
    const T share = static_cast<T>(scale) / static_cast<T>(rows);
    const auto logit = [&](int64_t j) { return (s[j] - own + (j == y ? 0 : static_cast<T>(margin))) * sharpness; };

    T top = -INFINITY;
    for (int64_t j = team.rank(); j < columns; j += Team::kSize) top = j == left_out ? top : math::max(top, logit(j));
    top = team.max(top);
    T total = 0;
    for (int64_t j = team.rank(); j < columns; j += Team::kSize) total += j == left_out ? 0 : exp(logit(j) - top);
    total = team.sum(total);
    for (int64_t j = team.rank(); j < columns; j += Team::kSize) {
      const T probability = j == left_out ? 0 : exp(logit(j) - top) / total;
      gradient[row * columns + j] = (probability - (j == y ? 1 : 0)) * sharpness * share;
    }
    return (top + std::log(total)) * share;
  }
};

// Writes x / ‖x‖ or, given the gradient of that, the gradient of x. A vector of zeros stays one.
template <class T, class Team>
MILGRAD_FORMULA void unit_row(const Team& team, int64_t width, const T* x, const T* gradient, T* out) {
  constexpr T kLeastLength = 1e-12;
  T square = 0;
  T along = 0;
  for (int64_t j = team.rank(); j < width; j += Team::kSize) {
    square += x[j] * x[j];
    along += gradient != nullptr ? x[j] * gradient[j] : 0;
  }
  const T inverse = 1 / max(std::sqrt(team.sum(square)), kLeastLength);
  along = team.sum(along) * inverse * inverse;
  for (int64_t j = team.rank(); j < width; j += Team::kSize) {
    out[j] = (gradient != nullptr ? gradient[j] - x[j] * along : x[j]) * inverse;
  }
}

}  // namespace milgrad::math
