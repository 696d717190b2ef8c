// Pixels and pooling. A thread takes a pack of neighbouring channels, so that every access is of 16 bytes.
#include "milgrad/kernels/cuda/packs.cuh"

namespace milgrad::cuda {
namespace {

template <class T>
__global__ void pixels_kernel(op::Pixels op) {
  for (int64_t pixel = grid_thread(); pixel < op.count; pixel += grid_threads()) {
    Pack<kImageChannels> pack{};
    for (int c = 0; c < 3; ++c)
      pack[c] = static_cast<float>(typed<uint8_t>(op.rgb)[pixel * 3 + c]) * op.gain[c] + op.offset[c];
    pack.store(typed<T>(op.out) + pixel * kImageChannels);
  }
}

// Calls visit(pixel, first channel) for every pack.
template <int N, class Visit>
__device__ void each_pack(int64_t pixels, int channels, const Visit& visit) {
  const uint32_t packs = channels / N;
  for (int64_t i = grid_thread(); i < pixels * packs; i += grid_threads()) {
    // 32-bit division is far cheaper.
    const int64_t pixel = i >> 32 == 0 ? static_cast<uint32_t>(i) / packs : i / packs;
    visit(pixel, static_cast<int>(i - pixel * packs) * N);
  }
}

template <int N>
struct alignas(N) Taps {
  uint8_t at[N];
};

template <class T, int N>
__global__ void max_pool_kernel(op::MaxPool op, int64_t pixels) {
  const int channels = op.window.channels;
  each_pack<N>(pixels, channels, [&](int64_t pixel, int channel) {
    Pack<N> best;
    Taps<N> taps{};
    for (int j = 0; j < N; ++j) {
      best[j] = op.relu ? 0 : -INFINITY;
      taps.at[j] = op::MaxPool::kNoTap;
    }
    op.window.each_input(pixel, [&](int tap, int64_t source) {
      const Pack<N> value = Pack<N>::load(typed<T>(op.x) + source * channels + channel);
      for (int j = 0; j < N; ++j) {
        if (value[j] > best[j] || std::isnan(value[j])) {
          best[j] = value[j];
          taps.at[j] = tap;
        }
      }
    });
    best.store(typed<T>(op.y) + pixel * channels + channel);
    if (op.taps.data != nullptr) typed<Taps<N>>(op.taps)[(pixel * channels + channel) / N] = taps;
  });
}

// Each input pixel gathers from the windows that chose it, so overlapping windows need no atomics.
template <class T, int N>
__global__ void max_pool_grad_kernel(op::MaxPoolGrad op) {
  const math::Window& window = op.forward.window;
  const int channels = window.channels;
  each_pack<N>(window.in_pixels(), channels, [&](int64_t pixel, int channel) {
    Pack<N> sum{};
    window.each_output(pixel, [&](int tap, int64_t source) {
      const int64_t at = source * channels + channel;
      const auto taps = typed<Taps<N>>(op.forward.taps)[at / N];
      const Pack<N> gradient = Pack<N>::load(typed<T>(op.y_gradient) + at);
      for (int j = 0; j < N; ++j) sum[j] += taps.at[j] == tap ? gradient[j] : 0;
    });
    sum.store(typed<T>(op.x_gradient) + pixel * channels + channel);
  });
}

template <class T, int N>
__global__ void mean_pool_kernel(op::MeanPool op) {
  const int side = op.cells, cells = side * side;
  each_pack<N>(op.images * cells, op.channels, [&](int64_t place, int channel) {
    const int image = static_cast<int>(place) / cells, cell = static_cast<int>(place) % cells;
    const math::Span rows(cell / side, side, op.height), columns(cell % side, side, op.width);
    Pack<N> sum{};
    for (int y = rows.first; y < rows.end; ++y) {
#pragma unroll 8
      for (int x = columns.first; x < columns.end; ++x) {
        const Pack<N> value =
            Pack<N>::load(typed<T>(op.x) + ((image * op.height + y) * op.width + x) * op.channels + channel);
        for (int j = 0; j < N; ++j) sum[j] += value[j];
      }
    }
    for (int j = 0; j < N; ++j) {
      typed<float>(op.y)[(image * op.channels + channel + j) * cells + cell] =
          sum[j] / static_cast<float>(rows.size() * columns.size());
    }
  });
}

// A thread takes a row of an image, and reads a cell's scattered gradients only when it enters that cell.
template <class T, int N>
__global__ void mean_pool_grad_kernel(op::MeanPool op) {
  const int side = op.cells, height = op.height, width = op.width;
  each_pack<N>(op.images * height, op.channels, [&](int64_t row, int channel) {
    const int image = static_cast<int>(row) / height;
    // The cells over a pixel: the same rule, turned round.
    const math::Span down(static_cast<int>(row) % height, height, side);
    Pack<N> sum{};
    for (int x = 0, last_first = -1, last_end = -1; x < width; ++x) {
      const math::Span across(x, width, side);
      if (across.first != last_first || across.end != last_end) {
        last_first = across.first;
        last_end = across.end;
        sum = {};
        for (int cy = down.first; cy < down.end; ++cy) {
          for (int cx = across.first; cx < across.end; ++cx) {
            const float share =
                1.0F / static_cast<float>(math::Span(cy, side, height).size() * math::Span(cx, side, width).size());
            for (int j = 0; j < N; ++j)
              sum[j] += share * typed<float>(op.y)[((image * op.channels + channel + j) * side + cy) * side + cx];
          }
        }
      }
      sum.store(typed<T>(op.x) + (row * width + x) * op.channels + channel);
    }
  });
}

}  // namespace

void execute(const op::Pixels& op, const Context& context) {
  with_type(op.out.type,
            [&]<class T>() { launch(pixels_kernel<T>, blocks_for(op.count, context), kThreads, 0, context, op); });
}

void execute(const op::MaxPool& op, const Context& context) {
  with_packs(op.x.type, {op.window.channels}, {op.x, op.y, op.taps}, [&]<class T, int N>() {
    const int64_t pixels = op.window.out_pixels();
    launch(max_pool_kernel<T, N>, blocks_for(pixels * op.window.channels / N, context), kThreads, 0, context, op,
           pixels);
  });
}

void execute(const op::MaxPoolGrad& op, const Context& context) {
  const math::Window& window = op.forward.window;
  with_packs(op.x_gradient.type, {window.channels}, {op.x_gradient, op.y_gradient, op.forward.taps},
             [&]<class T, int N>() {
               launch(max_pool_grad_kernel<T, N>, blocks_for(window.in_pixels() * window.channels / N, context),
                      kThreads, 0, context, op);
             });
}

void execute(const op::MeanPool& op, const Context& context) {
  with_packs(op.x.type, {op.channels}, {op.x}, [&]<class T, int N>() {
    if (op.backward) {
      const int64_t threads = op.images * op.height * op.channels / N;
      launch(mean_pool_grad_kernel<T, N>, blocks_for(threads, context), kThreads, 0, context, op);
    } else {
      // A global mean has few outputs, and needs more threads than packs of eight give.
      constexpr int kNarrow = std::min(N, 2);
      const int64_t threads = op.images * op.cells * op.cells * op.channels / kNarrow;
      launch(mean_pool_kernel<T, kNarrow>, blocks_for(threads, context), kThreads, 0, context, op);
    }
  });
}

}  // namespace milgrad::cuda
