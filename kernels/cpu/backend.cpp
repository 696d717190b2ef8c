// Highway includes this file again for each instruction set, and with it the kernels, which is why they have no include
// guards. The best set that the CPU has is picked once, when a back end is made.
#include "milgrad/kernels/backend.h"

#include <cstring>

#include "milgrad/kernels/cpu/threads.h"
#include "milgrad/kernels/error.h"
#include "milgrad/kernels/reference/bookkeeping.h"

// clang-format off
#define HWY_WANT_AVX3_DL
#define HWY_BROKEN_EMU128 0
#define HWY_DISABLED_TARGETS ~(HWY_AVX3_DL | HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "milgrad/kernels/cpu/backend.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
#include "milgrad/kernels/cpu/vectors-inl.h"
#include "milgrad/kernels/cpu/general-inl.h"
#include "milgrad/kernels/cpu/pack-inl.h"
#include "milgrad/kernels/cpu/matmul-inl.h"
#include "milgrad/kernels/cpu/winograd_transforms-inl.h"
#include "milgrad/kernels/cpu/winograd-inl.h"
#include "milgrad/kernels/cpu/conv-inl.h"
#include "milgrad/kernels/cpu/image-inl.h"
#include "milgrad/kernels/cpu/attention-inl.h"
#include "milgrad/kernels/cpu/transformer-inl.h"
HWY_AFTER_NAMESPACE();
// clang-format on

namespace milgrad::cpu::HWY_NAMESPACE {

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(Precision precision)
      : Backend({"cpu", hwy::TargetName(HWY_TARGET), precision, DType::kF32, DType::kF32}) {}

  void run(const op::Any& op) override {
    std::visit([this](const auto& arguments) { run_one(arguments); }, op);
  }

 private:
  template <class Op>
  void run_one(const Op& op) {
    if constexpr (requires { multiply(Float32{}, op); }) {
      info().precision == Precision::kInt16&& worth_packing(op) ? multiply(Int16{}, op) : multiply(Float32{}, op);
    } else if constexpr (requires { execute(op); }) {
      execute(op);
    } else {
      reference::Bookkeeping<float>::execute(op);
    }
  }
};

std::shared_ptr<Backend> make_backend(Precision precision) { return std::make_shared<CpuBackend>(precision); }

}  // namespace milgrad::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace milgrad {
namespace cpu {

HWY_EXPORT(make_backend);

std::shared_ptr<Backend> make_for_target(Precision precision, int64_t target) {
  hwy::ChosenTarget chosen;  // Our own, so that the choice of other Highway code is left alone.
  chosen.Update(target);
  return HWY_DISPATCH_TABLE(make_backend)[chosen.GetIndex()](precision);
}

}  // namespace cpu

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

std::shared_ptr<Backend> make_cpu_backend(Precision precision, const std::string& instruction_set) {
  if (precision != Precision::kFloat32 && precision != Precision::kInt16) {
    fail<UsageError>("the CPU computes in fp32 or int16");
  }
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (instruction_set.empty() || instruction_set == hwy::TargetName(target)) {
      return cpu::make_for_target(precision, target);
    }
  }
  fail("this CPU or this build lacks {}", instruction_set);
}

}  // namespace milgrad
#endif
