#include "milgrad/kernels/reference/loops.h"

namespace milgrad::reference {
namespace {

// Calls visit(x index, filter index, y index) for every multiplication of a convolution.
template <class Visit>
void each_product(const op::Conv& op, const Visit& visit) {
  const math::Window& w = op.window;
  for (int64_t pixel = 0; pixel < w.out_pixels(); ++pixel) {
    w.each_input(pixel, [&](int tap, int64_t source) {
      for (int64_t o = 0; o < op.outputs; ++o) {
        for (int64_t c = 0; c < w.channels; ++c) {
          visit(source * w.channels + c, o * w.patch() + tap * w.channels + c, pixel * op.outputs + o);
        }
      }
    });
  }
}

}  // namespace

void Loops::execute(const op::Pixels& op) {
  for (int64_t i = 0; i < op.count * op.channels; ++i) {
    const int64_t pixel = i / op.channels, c = i % op.channels;
    at(op.out, i) = c < 3 ? op.rgb.as<uint8_t>()[pixel * 3 + c] * double{op.gain[c]} + op.offset[c] : 0;
  }
}

void Loops::execute(const op::Conv& op) {
  const int64_t count = op.window.out_pixels() * op.outputs;
  for (int64_t i = 0; i < count; ++i) at(op.y, i) = at_or_zero(op.bias, i % op.outputs) + at_or_zero(op.residual, i);
  each_product(op, [&](int64_t x, int64_t f, int64_t y) { at(op.y, y) += at(op.x, x) * at(op.filter, f); });
  for (int64_t i = 0; op.relu && i < count; ++i) at(op.y, i) = math::max(at(op.y, i), 0.0);
}

void Loops::execute(const op::ConvInputGrad& op) {
  std::fill_n(op.x_gradient.as<double>(), op.forward.window.in_pixels() * op.forward.window.channels, 0);
  each_product(op.forward, [&](int64_t x, int64_t f, int64_t y) {
    at(op.x_gradient, x) += at(op.y_gradient, y) * at(op.forward.filter, f);
  });
}

void Loops::execute(const op::ConvFilterGrad& op) {
  each_product(op.forward, [&](int64_t x, int64_t f, int64_t y) {
    at(op.filter_gradient, f) += at(op.y_gradient, y) * at(op.forward.x, x);
  });
}

void Loops::execute(const op::MaxPool& op) {
  const int64_t channels = op.window.channels;
  for (int64_t i = 0; i < op.window.out_pixels() * channels; ++i) {
    at(op.y, i) = op.relu ? 0 : -INFINITY;
    if (op.taps) op.taps.as<uint8_t>()[i] = op::MaxPool::kNoTap;
    op.window.each_input(i / channels, [&](int tap, int64_t source) {
      const double value = at(op.x, source * channels + i % channels);
      if (value <= at(op.y, i) || std::isnan(at(op.y, i))) return;
      at(op.y, i) = value;
      if (op.taps) op.taps.as<uint8_t>()[i] = tap;
    });
  }
}

void Loops::execute(const op::MaxPoolGrad& op) {
  const math::Window& w = op.forward.window;
  std::fill_n(op.x_gradient.as<double>(), w.in_pixels() * w.channels, 0);
  for (int64_t i = 0; i < w.out_pixels() * w.channels; ++i) {
    w.each_input(i / w.channels, [&](int tap, int64_t source) {
      if (op.forward.taps.as<uint8_t>()[i] != tap) return;
      at(op.x_gradient, source * w.channels + i % w.channels) += at(op.y_gradient, i);
    });
  }
}

void Loops::execute(const op::MeanPool& op) {
  const int64_t outputs = op.images * op.channels * op.cells * op.cells;
  if (op.backward) std::fill_n(op.x.as<double>(), op.images * op.height * op.width * op.channels, 0);
  if (!op.backward) std::fill_n(op.y.as<double>(), outputs, 0);
  for (int64_t i = 0; i < outputs; ++i) {
    const math::Span columns(i % op.cells, op.cells, op.width), rows(i / op.cells % op.cells, op.cells, op.height);
    const int64_t plane = i / op.cells / op.cells;
    for (int64_t y = rows.first; y < rows.end; ++y) {
      for (int64_t x = columns.first; x < columns.end; ++x) {
        double& pixel =
            at(op.x, ((plane / op.channels * op.height + y) * op.width + x) * op.channels + plane % op.channels);
        const int area = rows.size() * columns.size();
        if (op.backward) {
          pixel += at(op.y, i) / area;
        } else {
          at(op.y, i) += pixel / area;
        }
      }
    }
  }
}

void Loops::execute(const op::BatchNorm& op) {
  const int64_t count = op.rows * op.channels;
  for (int64_t c = 0; c < op.channels; ++c) {
    double sum = 0, squares = 0;
    for (int64_t i = c; i < count; i += op.channels) {
      sum += at(op.x, i) - at(op.x, c);
      squares += std::pow(at(op.x, i) - at(op.x, c), 2);
    }
    const auto norm = math::Norm<double>::measure(at(op.x, c), sum, squares, op.rows, at(op.running_mean, c),
                                                  at(op.running_variance, c));
    at(op.norms, c) = norm.mean;
    at(op.norms, op.channels + c) = norm.inverse_deviation;
    for (int64_t i = c; i < count; i += op.channels) {
      const double y = norm.standard(at(op.x, i)) * at(op.gain, c) + at(op.bias, c) + at_or_zero(op.residual, i);
      at(op.y, i) = op.relu ? math::max(y, 0.0) : y;
    }
  }
}

void Loops::execute(const op::BatchNormGrad& op) {
  const op::BatchNorm& f = op.forward;
  const int64_t count = f.rows * f.channels;
  for (int64_t c = 0; c < f.channels; ++c) {
    const math::Norm<double> norm{at(f.norms, c), at(f.norms, f.channels + c)};
    double sum = 0, product = 0;
    for (int64_t i = c; i < count; i += f.channels) {
      sum += at(op.y_gradient, i);
      product += at(op.y_gradient, i) * norm.standard(at(f.x, i));
    }
    at(op.bias_gradient, c) += sum;
    at(op.gain_gradient, c) += product;
    for (int64_t i = c; i < count; i += f.channels) {
      at(op.x_gradient, i) =
          norm.input_gradient(at(f.x, i), at(op.y_gradient, i), at(f.gain, c), sum / f.rows, product / f.rows);
    }
  }
}

}  // namespace milgrad::reference
