# The examples build against an installed milgrad:
#   cmake -S examples -B examples-build -DCMAKE_PREFIX_PATH=<prefix> && cmake --build examples-build
cmake_minimum_required(VERSION 3.22)
project(milgrad_examples LANGUAGES C CXX)

find_package(milgrad 0.1 REQUIRED)

foreach(example contrastive_loss focal_loss top_k_head)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE milgrad::milgrad)
endforeach()

add_executable(predict predict.c)
target_link_libraries(predict PRIVATE milgrad::c)

# Without nvcc, the same file gives the host's version alone.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_NVCC_EXECUTABLE)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "")
  set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING "")
  enable_language(CUDA)
  # CMake before 3.25.2 doesn't know nvcc's flag for C++20.
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
else()
  set_source_files_properties(custom_kernel.cu PROPERTIES LANGUAGE CXX)
endif()
add_executable(custom_kernel custom_kernel.cu)
target_link_libraries(custom_kernel PRIVATE milgrad::engine)
