#include "milgrad/bench/ladders/climb.h"

int main() {
  using namespace milgrad;
  set_cpu_threads(1);  // Only the top rungs would use more.
  return ladders::climb_all({ladders::matmul_ladder(768, 512, 1024), ladders::conv_ladder(56, 128)},
                            [] { return Device::cpu(); });
}
