milgrad_library(ladders PUBLIC milgrad_engine)

# The lower rungs leave vectors to the compiler, which must therefore know this CPU.
add_library(milgrad_cpu_ladders STATIC cpu/conv.cpp cpu/matmul.cpp)
target_compile_options(milgrad_cpu_ladders PRIVATE -march=native -ffp-contract=fast)
target_link_libraries(milgrad_cpu_ladders PUBLIC milgrad_ladders)
milgrad_warnings(milgrad_cpu_ladders)

add_executable(bench_ladders_cpu cpu/main.cpp)
target_link_libraries(bench_ladders_cpu PRIVATE milgrad_cpu_ladders milgrad_report)
milgrad_warnings(bench_ladders_cpu)

if(TARGET milgrad_cuda)
  add_subdirectory(cuda)
endif()
