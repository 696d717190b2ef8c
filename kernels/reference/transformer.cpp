#include "milgrad/kernels/reference/loops.h"

namespace milgrad::reference {
namespace {

math::Norm<double> row_norm(const double* row, int64_t width, double epsilon) {
  double mean = 0, variance = 0;
  for (int64_t j = 0; j < width; ++j) mean += row[j] / width;
  for (int64_t j = 0; j < width; ++j) variance += std::pow(row[j] - mean, 2) / width;
  return {mean, 1 / std::sqrt(variance + epsilon)};
}

// One head of one image.
struct AttentionHead {
  op::SelfAttention op;
  int64_t image, head;

  double* part(Buffer qkv, int64_t token, math::QkvPart which) const {
    return qkv.as<double>() +
           (((image * op.tokens + token) * math::kQkvParts + which) * op.heads + head) * op.head_size;
  }
  double* output(Buffer y, int64_t token) const {
    return y.as<double>() + ((image * op.tokens + token) * op.heads + head) * op.head_size;
  }
  double dot(const double* a, const double* b) const { return std::inner_product(a, a + op.head_size, b, 0.0); }
  void add_scaled(double factor, const double* in, double* out) const {
    for (int64_t j = 0; j < op.head_size; ++j) out[j] += factor * in[j];
  }

  // What one query gives each token.
  std::vector<double> weights(int64_t query) const {
    std::vector<double> row(op.tokens);
    for (int64_t t = 0; t < op.tokens; ++t) {
      row[t] = dot(part(op.qkv, query, math::kQueries), part(op.qkv, t, math::kKeys)) / std::sqrt(op.head_size);
    }
    const double top = *std::ranges::max_element(row);
    for (double& weight : row) weight = std::exp(weight - top);
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    for (double& weight : row) weight /= total;
    return row;
  }
};

}  // namespace

void Loops::execute(const op::LayerNorm& op) {
  if (op.addend) {
    for (int64_t i = 0; i < op.rows * op.width; ++i) at(op.sum, i) = at(op.x, i) + at(op.addend, i);
  }
  for (int64_t first = 0; first < op.rows * op.width; first += op.width) {
    const double* row = &at(op.addend ? op.sum : op.x, first);
    const math::Norm<double> norm = row_norm(row, op.width, op.epsilon);
    for (int64_t j = 0; j < op.width; ++j)
      at(op.y, first + j) = norm.standard(row[j]) * at(op.gain, j) + at(op.bias, j);
  }
}

void Loops::execute(const op::LayerNormGrad& op) {
  const op::LayerNorm& f = op.forward;
  for (int64_t first = 0; first < f.rows * f.width; first += f.width) {
    const double *x = &at(f.x, first), *dy = &at(op.y_gradient, first);
    const math::Norm<double> norm = row_norm(x, f.width, f.epsilon);
    double mean_gradient = 0, mean_product = 0;
    for (int64_t j = 0; j < f.width; ++j) {
      at(op.gain_gradient, j) += dy[j] * norm.standard(x[j]);
      at(op.bias_gradient, j) += dy[j];
      mean_gradient += dy[j] * at(f.gain, j) / f.width;
      mean_product += dy[j] * at(f.gain, j) * norm.standard(x[j]) / f.width;
    }
    for (int64_t j = 0; j < f.width; ++j) {
      at(op.x_gradient, first + j) = norm.input_gradient(x[j], dy[j] * at(f.gain, j), 1, mean_gradient, mean_product);
    }
  }
}

void Loops::execute(const op::Activate& op) {
  for (int64_t i = 0; i < op.rows * op.width; ++i) {
    const int64_t gate = i + i / op.width * op.width;
    at(op.y, i) = op.kind == math::Nonlinearity::kGelu ? math::gelu(at(op.x, i))
                                                       : math::swiglu(at(op.x, gate), at(op.x, gate + op.width));
  }
}

void Loops::execute(const op::ActivateGrad& op) {
  const op::Activate& f = op.forward;
  for (int64_t i = 0; i < f.rows * f.width; ++i) {
    const double gradient = at(op.y_gradient, i);
    if (f.kind == math::Nonlinearity::kGelu) {
      at(op.x_gradient, i) = gradient * math::gelu_slope(at(f.x, i));
    } else {
      const int64_t gate = i + i / f.width * f.width, value = gate + f.width;
      at(op.x_gradient, gate) = gradient * math::swiglu_gate_slope(at(f.x, gate), at(f.x, value));
      at(op.x_gradient, value) = math::swiglu(at(f.x, gate), gradient);
    }
  }
}

void Loops::execute(const op::SelfAttention& op) {
  std::fill_n(op.y.as<double>(), op.images * op.tokens * op.heads * op.head_size, 0);
  for (int64_t task = 0; task < op.images * op.heads; ++task) {
    const AttentionHead head{op, task / op.heads, task % op.heads};
    for (int64_t query = 0; query < op.tokens; ++query) {
      const std::vector<double> weights = head.weights(query);
      for (int64_t t = 0; t < op.tokens; ++t) {
        head.add_scaled(weights[t], head.part(op.qkv, t, math::kValues), head.output(op.y, query));
      }
    }
  }
}

void Loops::execute(const op::SelfAttentionGrad& op) {
  using enum math::QkvPart;
  const op::SelfAttention& f = op.forward;
  std::fill_n(op.qkv_gradient.as<double>(), f.images * f.tokens * kQkvParts * f.heads * f.head_size, 0);
  for (int64_t task = 0; task < f.images * f.heads; ++task) {
    const AttentionHead head{f, task / f.heads, task % f.heads};
    for (int64_t query = 0; query < f.tokens; ++query) {
      const std::vector<double> weights = head.weights(query);
      const double* dy = head.output(op.y_gradient, query);
      const auto weight_gradient = [&](int64_t t) { return head.dot(dy, head.part(f.qkv, t, kValues)); };
      double mean_gradient = 0;
      for (int64_t t = 0; t < f.tokens; ++t) mean_gradient += weights[t] * weight_gradient(t);
      for (int64_t t = 0; t < f.tokens; ++t) {
        const double product_gradient = weights[t] * (weight_gradient(t) - mean_gradient) / std::sqrt(f.head_size);
        head.add_scaled(product_gradient, head.part(f.qkv, t, kKeys), head.part(op.qkv_gradient, query, kQueries));
        head.add_scaled(product_gradient, head.part(f.qkv, query, kQueries), head.part(op.qkv_gradient, t, kKeys));
        head.add_scaled(weights[t], dy, head.part(op.qkv_gradient, t, kValues));
      }
    }
  }
}

}  // namespace milgrad::reference
