// The NCCL module: sums in the memory of GPUs, one a rank. They run on a stream of their own, beside the ops.
#include <nccl.h>

#include <algorithm>
#include <exception>

#include "milgrad/engine/distributed/sums.h"
#include "milgrad/kernels/cuda/check.h"

namespace milgrad::cuda {
namespace {

void check_nccl(ncclResult_t status, const char* doing) {
  if (status != ncclSuccess) fail("NCCL failed to {}: {}", doing, ncclGetErrorString(status));
}

class NcclSums : public Sums {
 public:
  NcclSums(Ranks& ranks, cudaStream_t ops) : ops_(ops) {
    ncclUniqueId id{};
    if (ranks.rank() == 0) check_nccl(ncclGetUniqueId(&id), "start");
    std::ranges::copy(ranks.text_of(0, {id.internal, sizeof id.internal}), id.internal);
    // At the highest priority, or its kernels would queue behind a convolution's blocks.
    int lowest = 0, highest = 0;
    check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "list priorities");
    check(cudaStreamCreateWithPriority(&sums_, cudaStreamNonBlocking, highest), "create a stream");
    check(cudaEventCreateWithFlags(&reached_, cudaEventDisableTiming), "create an event");
    check_nccl(ncclCommInitRank(&communicator_, ranks.size(), id, ranks.rank()),
               "join the GPUs, of which each rank needs one");
  }

  ~NcclSums() override {
    // After a failure, a sum may be waiting for a rank that will never come.
    if (std::uncaught_exceptions() > 0) {
      ncclCommAbort(communicator_);
    } else {
      ncclCommDestroy(communicator_);
    }
    cudaEventDestroy(reached_);
    cudaStreamDestroy(sums_);
  }

  void start(std::shared_ptr<void> values, DType type, int64_t count) override {
    follow(sums_, ops_);
    const ncclDataType_t element = type == DType::kF64 ? ncclFloat64 : ncclFloat32;
    check_nccl(ncclAllReduce(values.get(), values.get(), count, element, ncclSum, communicator_, sums_), "sum");
  }

  void finish() override {
    follow(ops_, sums_);
    ncclResult_t status = ncclSuccess;
    check_nccl(ncclCommGetAsyncError(communicator_, &status), "report");
    check_nccl(status, "reach another rank");
  }

 private:
  // A wait is for the event as it was last recorded, so one event serves them all.
  void follow(cudaStream_t later, cudaStream_t earlier) {
    check(cudaEventRecord(reached_, earlier), "record an event");
    check(cudaStreamWaitEvent(later, reached_, 0), "wait for an event");
  }

  cudaStream_t ops_, sums_ = nullptr;
  cudaEvent_t reached_ = nullptr;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace
}  // namespace milgrad::cuda

// The GPU of `stream` must be the thread's current one, as Backend::stream() leaves it.
extern "C" milgrad::Sums* milgrad_open_nccl(milgrad::Ranks& ranks, void* stream) {
  return new milgrad::cuda::NcclSums(ranks, static_cast<cudaStream_t>(stream));
}
