#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "milgrad/kernels/buffer.h"

// All that processes which train together ask of MPI and NCCL: sums of arrays. mpi/ has the two modules.
namespace milgrad {

// Every process must start the same sums in the same order, and all get the same bits.
class Sums {
 public:
  virtual ~Sums() = default;

  // Replaces `count` float32 or float64 values by their sums over the processes, while the caller works on.
  virtual void start(std::shared_ptr<void> values, DType type, int64_t count) = 0;
  // What the caller does after this sees the results.
  virtual void finish() = 0;
};

// The processes of a job, which sum in the host's memory.
class Ranks : public Sums {
 public:
  virtual int rank() const = 0;
  virtual int size() const = 0;
  // Ends all of them at once.
  virtual void abort(int exit_code) = 0;

  void sum(std::span<double> values) {
    start({std::shared_ptr<void>(), values.data()}, DType::kF64, std::ssize(values));
    finish();
  }

  // The short `text` that rank `sender` has.
  std::string text_of(int sender, const std::string& text) {
    double length = rank() == sender ? text.size() : 0;
    sum({&length, 1});
    std::vector<double> characters(length);
    if (rank() == sender) characters.assign(text.begin(), text.end());
    sum(characters);
    return {characters.begin(), characters.end()};
  }
};

}  // namespace milgrad
