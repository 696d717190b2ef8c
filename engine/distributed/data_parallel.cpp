#include "milgrad/engine/distributed/data_parallel.h"

#include <algorithm>

#include "milgrad/engine/ops.h"
#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/kernels/module.h"

namespace milgrad {
namespace {

std::shared_ptr<Sums> sums_on(const Device& device, const std::shared_ptr<Ranks>& ranks) {
  if (device.info().on_host) return ranks;
  const auto open = reinterpret_cast<Sums* (*)(Ranks&, void*)>(load_module("nccl", "NCCL"));
  return std::shared_ptr<Sums>(open(*ranks, device.backend().stream()));
}

}  // namespace

void all_or_none(Ranks& ranks, const std::function<void()>& work) {
  std::vector<double> failed(ranks.size());
  std::string message;
  try {
    work();
  } catch (const std::exception& error) {
    failed[ranks.rank()] = 1;
    message = error.what();
  }
  ranks.sum(failed);
  const int first = std::ranges::find(failed, 1) - failed.begin();
  if (first < ranks.size()) fail("{}", ranks.text_of(first, message));
}

DataParallel::DataParallel(const std::shared_ptr<Ranks>& ranks, const Parameters& parameters,
                           const Optimizer& optimizer)
    : rank_(ranks->rank()),
      size_(ranks->size()),
      parameters_(parameters.trained()),
      gradients_(optimizer.gradients()),
      sums_(sums_on(parameters.device(), ranks)) {}

// Every rank computes the same gradient for the whole matrix, so the way back needs no exchange.
Tensor DataParallel::join(const Tensor& part, int64_t rows) const {
  const profiler::Span stage("join rows");
  const int64_t width = part.dim(1), first = rank_ * part.dim(0), count = std::min(part.dim(0), rows - first);
  const Tensor whole = Tensor::full(part.device(), {rows, width}, 0);
  if (count > 0) whole.view(first * width, {count, width}).copy_from(detach(part).view({count, width}));
  start_sum(whole);
  sums_->finish();
  return record(whole, {part}, [=, ranks = size_](const Tensor& gradient, const Tensor&) {
    const Tensor sink = grad_sink(part);
    if (count > 0) sink.view({count, width}).add_from(gradient.view(first * width, {count, width}) * ranks);
  });
}

// Each rank adds its share of the gradients of the layers after join(), which undoes that factor for those before it.
// Summing the former too keeps the weights equal on ranks whose hardware rounds differently.
void DataParallel::backward(const Tensor& loss) const {
  constexpr int64_t kLeastSum = 1 << 20;  // Values. Below that, latency counts for more than bandwidth.
  // Parameters lie in the order of their layers, so the flat gradient becomes whole from its end.
  size_t waiting = parameters_.size();
  int64_t end = gradients_.size();
  const auto exchange = [&](const IsWhole& is_whole) {
    while (waiting > 0 && is_whole(parameters_[waiting - 1].tensor)) {
      --waiting;
      const Buffer gradient = parameters_[waiting].tensor.grad().buffer();
      const int64_t begin = (gradient.as<char>() - gradients_.buffer().as<char>()) / size_of(gradient.type);
      if (end - begin < kLeastSum && waiting > 0) continue;
      start_sum(gradients_.view(begin, {end - begin}));
      end = begin;
    }
  };
  milgrad::backward(loss, Tensor::full(loss.device(), loss.shape(), 1.0 / size_), exchange);
  exchange([](const Tensor&) { return true; });
  const profiler::Span stage("wait for gradients");
  sums_->finish();
}

}  // namespace milgrad
