# The kernels' own source, compiled for the CPU under sanitizers.
if(NOT TARGET milgrad_cuda)
  return()
endif()
find_package(Boost REQUIRED COMPONENTS context)
milgrad_test(cuda_emulated milgrad_models milgrad_ladders Boost::context)
target_include_directories(test_cuda_emulated SYSTEM PRIVATE $<TARGET_PROPERTY:milgrad_cudnn_plans,INTERFACE_INCLUDE_DIRECTORIES>)
set(sanitizers -fsanitize=address,alignment,bounds -fno-sanitize-recover=all)
target_link_options(test_cuda_emulated PRIVATE ${sanitizers})
target_sources(test_cuda_emulated PRIVATE ${PROJECT_SOURCE_DIR}/bench/ladders/cuda/context.cpp)
set_source_files_properties(kernels.cpp ladders.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS "${sanitizers};-Wno-unknown-pragmas;-fno-strict-aliasing")
