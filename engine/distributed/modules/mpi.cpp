// The MPI module. It is loaded only under a launcher, so that the program itself links no MPI.
#include <mpi.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <mutex>
#include <thread>

#include "milgrad/engine/distributed/sums.h"
#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

using namespace std::chrono_literals;

constexpr auto kBarrierPause = 100us;
constexpr auto kPulsePause = 200ms, kAnswerPause = 20ms;

// MPI's own waits spin, which would take a CPU from the backward pass.
bool sleep_until_done(MPI_Request& request, std::chrono::microseconds pause, int64_t most_pauses = INT64_MAX) {
  int done = 0;
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  for (int64_t i = 0; done == 0 && i < most_pauses; ++i) {
    std::this_thread::sleep_for(pause);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  }
  return done != 0;
}

// A failed MPI call ends the job by itself, under the default error handler.
class MpiRanks : public Ranks {
 public:
  explicit MpiRanks(int patience_seconds) {
    int granted = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &granted);
    require(granted == MPI_THREAD_MULTIPLE, "this MPI library was built without support for threads");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm_dup(MPI_COMM_WORLD, &pulse_);
    summer_ = std::jthread([this](const std::stop_token& stop) { sum_in_turn(stop); });
    watchdog_ = std::jthread([=, this](const std::stop_token& stop) { watch(stop, patience_seconds); });
  }

  // Waits for the other ranks to get here.
  ~MpiRanks() override {
    summer_ = {};
    watchdog_ = {};
    MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void abort(int exit_code) override { MPI_Abort(MPI_COMM_WORLD, exit_code); }

  void start(std::shared_ptr<void> values, DType type, int64_t count) override {
    require(count <= INT32_MAX, "MPI can't sum {} values at once", count);
    const std::scoped_lock lock(mutex_);
    queue_.push_back({std::move(values), type == DType::kF64 ? MPI_DOUBLE : MPI_FLOAT, static_cast<int>(count)});
    changed_.notify_all();
  }

  void finish() override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return queue_.empty(); });
  }

 private:
  struct Array {
    std::shared_ptr<void> values;
    MPI_Datatype type;
    int count;
  };

  // On a thread of its own, since MPI moves data only while one of its calls runs.
  void sum_in_turn(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !queue_.empty(); })) {
      const Array& array = queue_.front();
      lock.unlock();
      MPI_Request all_here = MPI_REQUEST_NULL;
      MPI_Ibarrier(MPI_COMM_WORLD, &all_here);
      sleep_until_done(all_here, kBarrierPause);
      MPI_Allreduce(MPI_IN_PLACE, array.values.get(), array.count, array.type, MPI_SUM, MPI_COMM_WORLD);
      lock.lock();
      queue_.pop_front();
      changed_.notify_all();
    }
  }

  // No launcher notices a frozen node, and srun by default lets the survivors of a dead rank wait for ever. Pauses are
  // counted instead of time, so that a job which is suspended as a whole goes on.
  void watch(const std::stop_token& stop, int patience_seconds) {
    for (int working = 1; working > 0; std::this_thread::sleep_for(kPulsePause)) {
      working = stop.stop_requested() ? 0 : 1;
      MPI_Request answered = MPI_REQUEST_NULL;
      MPI_Iallreduce(MPI_IN_PLACE, &working, 1, MPI_INT, MPI_SUM, pulse_, &answered);
      if (sleep_until_done(answered, kAnswerPause, 1s / kAnswerPause * patience_seconds)) continue;
      std::fprintf(stderr, "milgrad: rank %d: another rank has not answered for %d s; the same command resumes\n",
                   rank_, patience_seconds);
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
  }

  int rank_ = 0, size_ = 1;
  MPI_Comm pulse_ = MPI_COMM_NULL;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Array> queue_;  // Its front is being summed.
  std::jthread summer_, watchdog_;
};

}  // namespace
}  // namespace milgrad

extern "C" milgrad::Ranks* milgrad_open_mpi(int patience_seconds) { return new milgrad::MpiRanks(patience_seconds); }
