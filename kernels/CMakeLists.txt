milgrad_library(kernels PUBLIC fmt::fmt PRIVATE OpenMP::OpenMP_CXX PkgConfig::HWY ${CMAKE_DL_LIBS})
target_compile_features(milgrad_kernels PUBLIC cxx_std_20)
file(GLOB reference CONFIGURE_DEPENDS reference/*.cpp)
target_sources(milgrad_kernels PRIVATE ${reference} cpu/backend.cpp)

# These let loops over the formulas of math/ vectorise. None of them lets the compiler reorder a sum.
set(vector_flags -O3 -fno-math-errno -fno-trapping-math -ffp-contract=fast)
set_source_files_properties(cpu/backend.cpp PROPERTIES COMPILE_OPTIONS "${vector_flags}" SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(cuda)
