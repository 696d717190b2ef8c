// Image ops other than convolution. Channels are innermost, so they fill the vectors.
namespace milgrad::cpu::HWY_NAMESPACE {

void execute(const op::Pixels& op) {
  parallel_ranges(op.count, 3, [&](int64_t first, int64_t end) {
    constexpr int64_t kRun = 48;  // Whole pixels and whole vectors.
    float gain[kRun], offset[kRun];
    for (int64_t j = 0; j < kRun; ++j) {
      gain[j] = op.gain[j % 3];
      offset[j] = op.offset[j % 3];
    }
    const auto* rgb = op.rgb.as<uint8_t>();
    auto* out = op.out.as<float>();
    int64_t at = first * 3;
    for (; at + kRun <= end * 3; at += kRun) {
#pragma omp simd simdlen(16)
      for (int64_t j = 0; j < kRun; ++j) out[at + j] = rgb[at + j] * gain[j] + offset[j];
    }
    for (; at < end * 3; ++at) out[at] = rgb[at] * gain[at % 3] + offset[at % 3];
  });
}

constexpr hn::Rebind<uint8_t, hn::ScalableTag<int32_t>> kBytes;

void execute(const op::MaxPool& op) {
  const math::Window w = op.window;
  parallel_ranges(w.out_pixels(), w.patch(), [&](int64_t first, int64_t end) {
    std::array<std::pair<int, const float*>, op::MaxPool::kMaxSize * op::MaxPool::kMaxSize> inputs;
    for (int64_t pixel = first; pixel < end; ++pixel) {
      int count = 0;
      w.each_input(pixel, [&](int tap, int64_t source) {
        inputs[count++] = {tap, op.x.as<float>() + source * w.channels};
      });
      for (int64_t c = 0; c < w.channels; c += kLanes) {
        const int64_t left = w.channels - c, at = pixel * w.channels + c;
        Floats best = splat(op.relu ? 0 : -INFINITY);
        Ints taps = hn::Set(kInts, op::MaxPool::kNoTap);
        for (int i = 0; i < count; ++i) {
          const Floats value = load(inputs[i].second + c, left);
          const auto better = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
          best = hn::IfThenElse(better, value, best);
          taps = hn::IfThenElse(hn::RebindMask(kInts, better), hn::Set(kInts, inputs[i].first), taps);
        }
        store(best, op.y.as<float>() + at, left);
        if (!op.taps) continue;
        uint8_t bytes[kLanes];
        hn::StoreU(hn::DemoteTo(kBytes, taps), kBytes, left >= kLanes ? op.taps.as<uint8_t>() + at : bytes);
        if (left < kLanes) std::copy_n(bytes, left, op.taps.as<uint8_t>() + at);
      }
    }
  });
}

void execute(const op::MaxPoolGrad& op) {
  const math::Window w = op.forward.window;
  parallel_ranges(w.in_pixels(), w.channels, [&](int64_t first, int64_t end) {
    for (int64_t pixel = first; pixel < end; ++pixel) {
      float* out = op.x_gradient.as<float>() + pixel * w.channels;
      const int64_t channels = w.channels;
      for (int64_t c = 0; c < channels; c += kLanes) store(splat(0), out + c, channels - c);
      w.each_output(pixel, [&](int tap, int64_t source) {
        const uint8_t* taps = op.forward.taps.as<uint8_t>() + source * channels;
        const float* gradient = op.y_gradient.as<float>() + source * channels;
        int64_t c = 0;
        for (; c + kLanes <= channels; c += kLanes) {
          const auto chosen = hn::Eq(hn::PromoteTo(kInts, hn::LoadU(kBytes, taps + c)), hn::Set(kInts, tap));
          store(load(out + c) + hn::IfThenElseZero(hn::RebindMask(kFloats, chosen), load(gradient + c)), out + c);
        }
        for (; c < channels; ++c) out[c] += taps[c] == tap ? gradient[c] : 0;
      });
    }
  });
}

void execute(const op::MeanPool& op) {
  const int64_t cells = op.cells * op.cells, area = op.height * op.width;
  parallel_for(op.images, [&](int64_t image) {
    float* x = op.x.as<float>() + image * area * op.channels;
    float* y = op.y.as<float>() + image * cells * op.channels;
    float* means = scratch(Slot::kTile, cells * op.channels);  // `y` with its channels innermost.
    if (op.backward) {
      transpose(y, cells, op.channels, cells, means, op.channels);
      std::fill_n(x, area * op.channels, 0.0F);
    } else {
      std::fill_n(means, cells * op.channels, 0.0F);
    }
    for (int64_t cell = 0; cell < cells; ++cell) {
      const math::Span rows(cell / op.cells, op.cells, op.height), columns(cell % op.cells, op.cells, op.width);
      const float share = 1.0F / static_cast<float>(rows.size() * columns.size());
      for (int64_t row = rows.first; row < rows.end; ++row) {
        for (int64_t column = columns.first; column < columns.end; ++column) {
          float *pixel = x + (row * op.width + column) * op.channels, *mean = means + cell * op.channels;
          if (op.backward) {
            add_scaled(share, mean, pixel, op.channels);
          } else {
            add_scaled(share, pixel, mean, op.channels);
          }
        }
      }
    }
    if (!op.backward) transpose(means, op.channels, cells, op.channels, y, cells);
  });
}

void execute(const op::BatchNorm& op) {
  const int64_t channels = op.channels;
  const float *x = op.x.as<float>(), *gain = op.gain.as<float>(), *bias = op.bias.as<float>();
  float *means = op.norms.as<float>(), *inverses = means + channels;
  const float* totals = sum_over_rows(op.rows, 2 * channels, [=](int64_t first, int64_t end, float* sums) {
    for (const float* row = x + first * channels; row < x + end * channels; row += channels) {
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) {
        sums[c] += row[c] - x[c];
        sums[channels + c] += (row[c] - x[c]) * (row[c] - x[c]);
      }
    }
  });
  for (int64_t c = 0; c < channels; ++c) {
    const auto norm = math::Norm<float>::measure(x[c], totals[c], totals[channels + c], op.rows,
                                                 op.running_mean.as<float>()[c], op.running_variance.as<float>()[c]);
    means[c] = norm.mean;
    inverses[c] = norm.inverse_deviation;
  }
  parallel_ranges(op.rows, channels, [=](int64_t first, int64_t end) {
    const float floor = op.relu ? 0 : -INFINITY;
    for (int64_t at = first * channels; at < end * channels; at += channels) {
      float* y = op.y.as<float>() + at;
      const float* residual = op.residual ? op.residual.as<float>() + at : nullptr;
      const auto affine = [&](int64_t c) {
        return math::Norm<float>{means[c], inverses[c]}.standard(x[at + c]) * gain[c] + bias[c];
      };
      if (residual != nullptr) {
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) y[c] = math::max(affine(c) + residual[c], floor);
      } else {
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) y[c] = math::max(affine(c), floor);
      }
    }
  });
}

void execute(const op::BatchNormGrad& op) {
  const int64_t rows = op.forward.rows, channels = op.forward.channels;
  const float *x = op.forward.x.as<float>(), *dy = op.y_gradient.as<float>(), *gain = op.forward.gain.as<float>();
  const float *means = op.forward.norms.as<float>(), *inverses = means + channels;
  const float* totals = sum_over_rows(rows, 2 * channels, [=](int64_t first, int64_t end, float* sums) {
    for (int64_t at = first * channels; at < end * channels; at += channels) {
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) {
        sums[c] += dy[at + c];
        sums[channels + c] += dy[at + c] * math::Norm<float>{means[c], inverses[c]}.standard(x[at + c]);
      }
    }
  });
  add_scaled(1, totals, op.bias_gradient.as<float>(), channels);
  add_scaled(1, totals + channels, op.gain_gradient.as<float>(), channels);
  parallel_ranges(rows, channels, [=, dx = op.x_gradient.as<float>()](int64_t first, int64_t end) {
    const float share = 1.0F / static_cast<float>(rows);
    for (int64_t at = first * channels; at < end * channels; at += channels) {
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) {
        dx[at + c] = math::Norm<float>{means[c], inverses[c]}.input_gradient(
            x[at + c], dy[at + c], gain[c], totals[c] * share, totals[channels + c] * share);
      }
    }
  });
}

}  // namespace milgrad::cpu::HWY_NAMESPACE
