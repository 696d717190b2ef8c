// GELU and SwiGLU. For SwiGLU, a row of x has its gates and then its values, and so is twice as long as one of y.
#include "milgrad/kernels/cuda/packs.cuh"

namespace milgrad::cuda {
namespace {

template <class T, int N>
__global__ void activate_kernel(op::Activate op) {
  for (int64_t i = grid_thread() * N; i < op.rows * op.width; i += grid_threads() * N) {
    Pack<N> pack;
    if (op.kind == math::Nonlinearity::kGelu) {
      pack = Pack<N>::load(typed<T>(op.x) + i);
      for (int j = 0; j < N; ++j) pack[j] = math::gelu(pack[j]);
    } else {
      const T* gates = typed<T>(op.x) + i + i / op.width * op.width;
      const Pack<N> gate = Pack<N>::load(gates), value = Pack<N>::load(gates + op.width);
      for (int j = 0; j < N; ++j) pack[j] = math::swiglu(gate[j], value[j]);
    }
    pack.store(typed<T>(op.y) + i);
  }
}

template <class T, int N>
__global__ void activate_grad_kernel(op::ActivateGrad op) {
  const op::Activate& f = op.forward;
  for (int64_t i = grid_thread() * N; i < f.rows * f.width; i += grid_threads() * N) {
    Pack<N> gradient = Pack<N>::load(typed<T>(op.y_gradient) + i);
    if (f.kind == math::Nonlinearity::kGelu) {
      const Pack<N> x = Pack<N>::load(typed<T>(f.x) + i);
      for (int j = 0; j < N; ++j) gradient[j] *= math::gelu_slope(x[j]);
      gradient.store(typed<T>(op.x_gradient) + i);
    } else {
      const int64_t at = i + i / f.width * f.width;
      const Pack<N> gate = Pack<N>::load(typed<T>(f.x) + at), value = Pack<N>::load(typed<T>(f.x) + at + f.width);
      Pack<N> gate_gradient, value_gradient;
      for (int j = 0; j < N; ++j) {
        gate_gradient[j] = gradient[j] * math::swiglu_gate_slope(gate[j], value[j]);
        value_gradient[j] = math::swiglu(gate[j], gradient[j]);
      }
      gate_gradient.store(typed<T>(op.x_gradient) + at);
      value_gradient.store(typed<T>(op.x_gradient) + at + f.width);
    }
  }
}

}  // namespace

void execute(const op::Activate& op, const Context& context) {
  with_packs(op.x.type, {op.width}, {op.x, op.y}, [&]<class T, int N>() {
    launch(activate_kernel<T, N>, blocks_for(op.rows * op.width / N, context), kThreads, 0, context, op);
  });
}

void execute(const op::ActivateGrad& op, const Context& context) {
  const op::Activate& f = op.forward;
  with_packs(f.x.type, {f.width}, {f.x, op.y_gradient, op.x_gradient}, [&]<class T, int N>() {
    launch(activate_grad_kernel<T, N>, blocks_for(f.rows * f.width / N, context), kThreads, 0, context, op);
  });
}

}  // namespace milgrad::cuda
