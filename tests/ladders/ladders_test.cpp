#include <gtest/gtest.h>

#include "milgrad/bench/ladders/ladder.h"
#include "milgrad/kernels/error.h"

namespace milgrad::ladders {
namespace {

TEST(Ladders, EveryCpuRungMatchesTheReference) {
  EXPECT_EQ(matmul_ladder(18, 48, 37).check(Device::cpu()).size(), 5);
  EXPECT_EQ(conv_ladder(6, 16).check(Device::cpu()).size(), 4);
}

TEST(Ladders, AWrongRungFails) {
  for (const double wrong : {1.0, double{NAN}}) {
    Ladder ladder = matmul_ladder(6, 16, 3);
    ladder.rungs[1].run = [=](const Tensors& x) { return Tensors{Tensor::full(x[0].device(), {6, 16}, wrong)}; };
    EXPECT_THROW(ladder.check(Device::cpu()), Error);
  }
}

}  // namespace
}  // namespace milgrad::ladders
