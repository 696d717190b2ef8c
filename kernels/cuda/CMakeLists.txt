# The CUDA module, built wherever the toolkit and cuDNN are found. Nothing links it: the program loads it at run time.
option(MILGRAD_CUDA "Build the CUDA module if the toolkit and cuDNN are installed" ON)
if(NOT MILGRAD_CUDA)
  return()
endif()

find_package(CUDAToolkit 12.0 QUIET)
if(CUDAToolkit_FOUND)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} $ENV{CUDNN_ROOT}/include)
  find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR} $ENV{CUDNN_ROOT}/lib)
endif()
if(NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(STATUS "milgrad: building for the CPU alone, since CUDA 12 or later with cuDNN 9 was not found")
  return()
endif()

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "")
set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "GPUs to compile for. The last one's PTX serves later cards.")
enable_language(CUDA)

add_library(milgrad_cudnn_plans STATIC cudnn_graphs.cpp cudnn_plans.cpp)
target_include_directories(milgrad_cudnn_plans SYSTEM PUBLIC ${CUDNN_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(milgrad_cudnn_plans PUBLIC milgrad_kernels ${CUDNN_LIBRARY})
milgrad_warnings(milgrad_cudnn_plans)

# CMake before 3.25.2 doesn't know nvcc's flag for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

file(GLOB kernels CONFIGURE_DEPENDS *.cu)
add_library(milgrad_cuda MODULE backend.cpp cublas.cpp cudnn.cpp ${kernels})
target_link_libraries(milgrad_cuda PRIVATE milgrad_cudnn_plans CUDA::cublasLt CUDA::cudart_static)
milgrad_warnings(milgrad_cuda)
# With warnings as errors, a register spill fails the build.
set(flags --expt-relaxed-constexpr -Xptxas=-warn-spills $<$<BOOL:${MILGRAD_WERROR}>:-Werror=all-warnings>)
target_compile_options(milgrad_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
