#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "milgrad/kernels/ops.h"

// The ops that are too small a part of any step to be worth tuning. The CPU back end runs these same loops in float32.
namespace milgrad::reference {

template <class T>
struct Bookkeeping {
  static void execute(const op::Rearrange& op) {
    constexpr int kLast = math::Broadcast::kRank - 1;
    const int64_t length = op.index.extent[kLast], stride = op.index.stride[kLast];
    for (int64_t first = 0; first < op.count; first += length) {
      const Buffer line = op.in + op.index(first);
      for (int64_t j = 0; j < length; ++j) {
        op.out.as<T>()[first + j] =
            line.type == DType::kI32 ? line.as<int32_t>()[j * stride] : line.as<T>()[j * stride];
      }
    }
  }

  static void execute(const op::Cumsum& op) {
    for (int64_t line = 0; line < op.outer * op.inner; ++line) {
      const int64_t first = line / op.inner * op.length * op.inner + line % op.inner;
      double total = 0;
      for (int64_t k = 0; k < op.length; ++k) {
        const int64_t at = first + (op.direction == math::Direction::kForward ? k : op.length - 1 - k) * op.inner;
        total += op.in.as<T>()[at];
        op.out.as<T>()[at] = total;
      }
    }
  }

  static void execute(const op::Gather& op) {
    for (int64_t i = 0; i < op.count; ++i) {
      const int64_t row = op.indices.as<int32_t>()[i];
      T* picked = op.picked.as<T>() + i * op.columns;
      if (row < 0 || row >= op.table_rows) {
        if (!op.scatter) std::fill_n(picked, op.columns, NAN);
        continue;
      }
      T* entry = op.table.as<T>() + row * op.columns;
      if (op.scatter) {
        for (int64_t j = 0; j < op.columns; ++j) entry[j] += picked[j];
      } else {
        std::copy_n(entry, op.columns, picked);
      }
    }
  }

  static void execute(const op::TopK& op) {
    const auto key = [&](int32_t row) {
      const T score = op.scores.as<T>()[row * op.stride];
      return std::pair(std::isnan(score) ? INFINITY : score, -row);
    };
    std::vector<int32_t> rows(op.rows);
    std::iota(rows.begin(), rows.end(), 0);
    auto* out = op.indices.as<int32_t>();
    std::partial_sort_copy(rows.begin(), rows.end(), out, out + op.top,
                           [&](auto a, auto b) { return key(a) > key(b); });
    std::partial_sort_copy(rows.begin(), rows.end(), out + op.top, out + op.top + op.bottom,
                           [&](auto a, auto b) { return key(a) < key(b); });
  }

  static void execute(const op::Sample& op) {
    const math::RandomKey key = op.stream.key();
    for (int64_t i = 0; i < op.count; ++i) {
      op.drawn.as<int32_t>()[i] = op.items.as<int32_t>()[math::permute(key, i, op.size)];
    }
  }

  static void execute(const op::RowLoss& op) {
    double loss = 0;
    for (int64_t row = 0; row < op.rows; ++row) {
      loss += op.formula.row_share(math::Solo{}, row, op.rows, op.columns, op.labels.as<int32_t>(), op.scores.as<T>(),
                                   op.gradient.as<T>());
    }
    *op.loss.as<T>() = loss;
  }

  static void execute(const op::UnitRows& op) {
    for (int64_t at = 0; at < op.rows * op.columns; at += op.columns) {
      const T* gradient = op.gradient ? op.gradient.as<T>() + at : nullptr;
      math::unit_row(math::Solo{}, op.columns, op.in.as<T>() + at, gradient, op.out.as<T>() + at);
    }
  }

  static void execute(const op::RowDots& op) {
    for (int64_t row = 0; row < op.rows; ++row) {
      const T* x = op.x.as<T>() + row * op.columns;
      op.out.as<T>()[row] =
          std::inner_product(x, x + op.columns, op.weight.as<T>() + row * op.columns, double{op.bias.as<T>()[row]});
    }
  }

  static void execute(const op::RowDotsGrad& op) {
    const op::RowDots& f = op.forward;
    for (int64_t row = 0; row < f.rows; ++row) {
      const T gradient = op.gradient.as<T>()[row];
      op.bias_gradient.as<T>()[row] += gradient;
      for (int64_t at = row * f.columns; at < (row + 1) * f.columns; ++at) {
        op.x_gradient.as<T>()[at] = gradient * f.weight.as<T>()[at];
        op.weight_gradient.as<T>()[at] += gradient * f.x.as<T>()[at];
      }
    }
  }
};

}  // namespace milgrad::reference
