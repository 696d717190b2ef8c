#pragma once

#include "milgrad/engine/gradcheck.h"

// One list of cases drives the gradient checks, the comparison of each fast back end with the reference, and the
// benchmarks.
namespace milgrad {

struct CaseInput {
  enum Kind {
    kReal,      // Uniform in ±scale.
    kStored,    // The same, in the storage type.
    kPositive,  // In (scale / 2, 3·scale / 2).
    kIndices,   // int32 below scale.
    kWhole,     // Whole numbers below scale, in the real type, with no gradient.
    kPixels,    // uint8
  };
  Shape shape;
  Kind kind = kReal;
  double scale = 1;
};

struct OpCase {
  using Function = std::function<Tensor(const std::vector<Tensor>&)>;
  std::string name;
  std::vector<CaseInput> inputs;
  Function function;
  bool differentiable = true;

  // Seeded values that every type holds exactly, so that each device starts from the same ones.
  std::vector<Tensor> make_inputs(const Device& device) const;
};

enum class CaseSize {
  kOne,      // Bags of one tile, and single images.
  kSmall,    // Few enough entries to check each one.
  kOdd,      // Past one block of every kernel, with a tail in each dimension.
  kAligned,  // The same in multiples of 16, which take the fast paths.
  kFull,     // As in real training. Too slow for the reference.
};

std::vector<OpCase> op_cases(CaseSize size);

GradcheckReport gradcheck(const OpCase& op_case);

struct Agreement {
  double error = 0;  // The largest relative L2 distance of the output or of a gradient. NaN fails.
  double tolerance;
  std::string where;

  bool passed() const { return error <= tolerance; }
};

// What one op may be off by: a few roundings at that precision, and Winograd's amplification of them.
double op_tolerance(Precision precision);
double relative_distance(std::span<const double> values, std::span<const double> truth);
// Runs `function` forward and backward on the same values on two devices.
Agreement compare(const OpCase::Function& function, const std::vector<Tensor>& inputs,
                  const std::vector<Tensor>& true_inputs);
Agreement compare(const OpCase& op_case, const Device& device, const Device& truth = Device::reference());

// Runs every op on the device and on the reference, and fails with the first that disagrees. It also fails unless a
// replayed training step equals an eager one bit for bit.
void check_device(const Device& device);

}  // namespace milgrad
