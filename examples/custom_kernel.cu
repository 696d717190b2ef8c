// An op with a backward pass of its own: a loop on the host, and a kernel on a GPU. It needs only the engine.
//
//   custom_kernel [--require-gpu]
#include <cmath>
#include <iostream>

#include "milgrad/engine/function_check.h"
#include "milgrad/engine/ops.h"
#include "milgrad/engine/replay.h"

using namespace milgrad;

// Generalised cross-entropy (Zhang and Sabuncu 2018), which tolerates wrong labels: (1 − p^q) / q, where p is the
// probability of a row's label. One pass gives the loss and its slope by each logit, p^q · (softmax − one-hot).
template <class T>
struct Rows {
  const T* logits;
  const int32_t* labels;
  T *losses, *slopes;
  int64_t count, classes;
  T q;

  MILGRAD_FORMULA void compute(int64_t row) const {
    const T* z = logits + row * classes;
    T top = z[0], total = 0;
    for (int64_t c = 1; c < classes; ++c) top = z[c] > top ? z[c] : top;
    for (int64_t c = 0; c < classes; ++c) total += std::exp(z[c] - top);
    const T log_total = top + std::log(total), power = std::exp(q * (z[labels[row]] - log_total));
    losses[row] = (1 - power) / q;
    for (int64_t c = 0; c < classes; ++c)
      slopes[row * classes + c] = power * (std::exp(z[c] - log_total) - (c == labels[row] ? 1 : 0));
  }
};

#ifdef __CUDACC__
template <class T>
__global__ void rows_kernel(Rows<T> rows) {
  const int64_t row = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (row < rows.count) rows.compute(row);
}
#endif

template <class T>
void run(const Device& device, const Rows<T>& rows) {
  if (device.info().on_host) {
    for (int64_t row = 0; row < rows.count; ++row) rows.compute(row);
    return;
  }
#ifdef __CUDACC__
  // On milgrad's stream, it runs in order with the other ops, and is recorded with them in a training step's graph.
  rows_kernel<<<(rows.count + 127) / 128, 128, 0, static_cast<cudaStream_t>(device.backend().stream())>>>(rows);
  const cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
#else
  throw std::runtime_error("this program was built without nvcc");
#endif
}

Tensor generalised_cross_entropy(const Tensor& scores, const Tensor& labels) {
  const Tensor logits = to_real(scores);  // float64 on the reference, and float32 elsewhere.
  const Device& device = logits.device();
  const Tensor losses = Tensor::empty(device, {logits.dim(0), 1}, logits.type());
  const Tensor slopes = Tensor::empty(device, logits.shape(), logits.type());
  const auto run_with = [&](auto q) {
    using T = decltype(q);
    run(device, Rows<T>{logits.buffer().as<T>(), labels.buffer().as<int32_t>(), losses.buffer().as<T>(),
                        slopes.buffer().as<T>(), logits.dim(0), logits.dim(1), q});
  };
  logits.type() == DType::kF64 ? run_with(0.7) : run_with(0.7F);
  const auto backward = [=](const Tensor& gradient, const Tensor&) { add_grad(logits, slopes * gradient); };
  return mean(record(losses, {logits}, backward));
}

// Training runs a step once, then records it as a graph, and then replays that. Each must see the latest logits.
bool survives_replay(const Device& gpu) {
  const Tensor logits = Tensor::resident(gpu, {1, 2}, DType::kF32), loss = Tensor::resident(gpu, {1}, DType::kF32);
  const int32_t label[] = {0};
  const Tensor labels = Tensor::from_indices(gpu, label);
  Replayer replayer(gpu);
  for (const float logit : {0.F, 1.F, 2.F, 3.F}) {
    const float row[] = {0, logit};
    logits.assign(row);
    replayer.run(0, [&] { loss.copy_from(generalised_cross_entropy(logits, labels)); });
    if (!(std::abs(loss.item() - (1 - std::pow(1 + std::exp(logit), -0.7)) / 0.7) < 1e-5)) return false;
  }
  return true;
}

int main(int argc, char** argv) try {
  std::vector<int32_t> labels(300);  // Past two blocks of threads.
  for (size_t i = 0; i < labels.size(); ++i) labels[i] = i % 3;
  const FunctionReport report =
      gradcheck([](const auto& x) { return generalised_cross_entropy(x[0], x[1]); },
                {CheckInput::random("logits", {300, 3}, 2), CheckInput::indices("labels", labels)});
  std::cout << report.describe() << '\n';
  if (!report.passed()) return 1;
  if (!report.no_gpu.empty()) return argc > 1 && std::string_view(argv[1]) == "--require-gpu" ? 1 : 0;
  const bool replays = survives_replay(Device::cuda(0, Precision::kFloat32));
  std::cout << "in a replayed graph: " << (replays ? "agrees" : "wrong") << '\n';
  return replays ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
