find_package(CLI11 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(milgrad ${sources})
milgrad_expose_headers(milgrad PRIVATE)
milgrad_warnings(milgrad)
target_compile_options(milgrad PRIVATE -O1)  # Nothing here is hot, and CLI11 is slow to optimise.
target_link_libraries(milgrad PRIVATE milgrad_pipeline CLI11::CLI11)
target_link_libraries(milgrad PRIVATE CURL::libcurl HDF5::HDF5 PkgConfig::SlideLibraries)  # `doctor` asks their versions.
foreach(module milgrad_cuda milgrad_mpi milgrad_nccl)
  if(TARGET ${module})
    add_dependencies(milgrad ${module})  # Loaded at run time, not linked.
  endif()
endforeach()
