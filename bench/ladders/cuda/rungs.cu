// One translation unit, for nvcc and for the emulator.
#include "milgrad/bench/ladders/cuda/gated_attention.cu"
#include "milgrad/bench/ladders/cuda/nt_xent.cu"
#include "milgrad/bench/ladders/cuda/smooth_svm.cu"
#include "milgrad/bench/ladders/cuda/softmax_pool.cu"
