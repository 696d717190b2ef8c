#include "emulator.h"

#include "milgrad/bench/ladders/cuda/rungs.cu"
