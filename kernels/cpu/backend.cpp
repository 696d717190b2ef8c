// Highway includes this file again for each instruction set, and with it the kernels, which is why they have no include
// guards. The best set that the CPU has is picked once, when a back end is made.
#include "milgrad/kernels/backend.h"

#include <fmt/ranges.h>

#include <cstdlib>
#include <cstring>
#include <span>

#include "milgrad/kernels/cpu/threads.h"
#include "milgrad/kernels/error.h"
#include "milgrad/kernels/reference/bookkeeping.h"

// clang-format off
#define HWY_BROKEN_EMU128 0
#define HWY_DISABLED_TARGETS ~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128)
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
#include "milgrad/kernels/cpu/cox-inl.h"
#include "milgrad/kernels/cpu/transformer-inl.h"
HWY_AFTER_NAMESPACE();
// clang-format on

namespace milgrad::cpu::HWY_NAMESPACE {

class CpuBackend : public Backend {
 public:
  CpuBackend(Precision precision, const std::string& instruction_set, bool vnni)
      : Backend({"cpu", instruction_set, precision, DType::kF32, DType::kF32}), vnni_(vnni) {}

  void run(const op::Any& op) override {
    std::visit([this](const auto& arguments) { run_one(arguments); }, op);
  }

 private:
  template <class Op>
  void run_one(const Op& op) {
    if constexpr (requires { multiply(Float32{}, op); }) {
      if (info().precision != Precision::kInt16 || !worth_packing(op)) return multiply(Float32{}, op);
      if (vnni_) return multiply(Int16Vnni{}, op);
      multiply(Int16{}, op);
    } else if constexpr (requires { execute(op); }) {
      execute(op);
    } else {
      reference::Bookkeeping<float>::execute(op);
    }
  }

  bool vnni_;
};

std::shared_ptr<Backend> make_backend(Precision precision, const std::string& instruction_set, bool vnni) {
  return std::make_shared<CpuBackend>(precision, instruction_set, vnni);
}

}  // namespace milgrad::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace milgrad {
namespace cpu {

HWY_EXPORT(make_backend);

struct InstructionSet {
  std::string name;
  int64_t target;
  bool vnni;

  std::shared_ptr<Backend> open(Precision precision) const {
    hwy::ChosenTarget chosen;  // Our own, so that the choice of other Highway code is left alone.
    chosen.Update(target);
    return HWY_DISPATCH_TABLE(make_backend)[chosen.GetIndex()](precision, name, vnni);
  }
};

bool has_vnni([[maybe_unused]] int64_t target) {
#if HWY_ARCH_X86
  if (target == HWY_AVX3) return __builtin_cpu_supports("avx512vnni");
  if (target == HWY_AVX2) return __builtin_cpu_supports("avxvnni");
#endif
  return false;
}

std::vector<InstructionSet> instruction_sets() {
  std::vector<InstructionSet> sets;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    const std::string name = hwy::TargetName(target);
    if (has_vnni(target)) sets.push_back({.name = name + "_VNNI", .target = target, .vnni = true});
    sets.push_back({.name = name, .target = target, .vnni = false});
  }
  return sets;
}

}  // namespace cpu

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) names.push_back(set.name);
  return names;
}

std::shared_ptr<Backend> make_cpu_backend(Precision precision, const std::string& instruction_set) {
  if (precision != Precision::kFloat32 && precision != Precision::kInt16) {
    fail<UsageError>("the CPU computes in fp32 or int16");
  }
  const char* preferred = std::getenv("MILGRAD_INSTRUCTIONS");
  const std::string wanted = instruction_set.empty() && preferred != nullptr ? preferred : instruction_set;
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
    if (wanted.empty() || wanted == set.name) return set.open(precision);
  }
  fail("this CPU or this build lacks {}; it has {}", wanted, fmt::join(cpu_instruction_sets(), ", "));
}

}  // namespace milgrad
#endif
