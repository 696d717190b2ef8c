#pragma once

#include "milgrad/engine/distributed/sums.h"
#include "milgrad/engine/optimizer.h"

namespace milgrad {

// Runs `work` on every rank. If it throws on any, it throws on all, so that none is left waiting.
void all_or_none(Ranks& ranks, const std::function<void()>& work);

// Steps whose rows are dealt to the ranks for the costly first part of a network. join() then gives every rank all the
// rows, so that the rest of the network, its dropout and the loss are just those of one process.
class DataParallel {
 public:
  // `parameters` must be under `optimizer`.
  DataParallel(const std::shared_ptr<Ranks>& ranks, const Parameters& parameters, const Optimizer& optimizer);

  // This rank's run of `rows`. All runs are as long, so that the ranks' graphs are alike: the last row fills them up.
  template <class Row>
  std::vector<Row> own(const std::vector<Row>& rows) const {
    std::vector<Row> run((rows.size() + size_ - 1) / size_);
    for (size_t i = 0; i < run.size(); ++i) run[i] = rows[std::min(rank_ * run.size() + i, rows.size() - 1)];
    return run;
  }

  // The whole matrix of `rows` rows, from each rank's own().
  Tensor join(const Tensor& part, int64_t rows) const;

  // Leaves the gradients of `loss` in the optimiser, with the same bits on every rank. Those of the later layers are
  // exchanged while the earlier layers' are computed.
  void backward(const Tensor& loss) const;

 private:
  void start_sum(const Tensor& x) const { sums_->start(x.node().memory, x.type(), x.size()); }

  int rank_, size_;
  std::vector<NamedTensor> parameters_;
  Tensor gradients_;
  std::shared_ptr<Sums> sums_;
};

}  // namespace milgrad
