# The commands are a library, so that a program with heads of its own can offer them too.
find_package(CLI11 REQUIRED)
milgrad_library(cli PUBLIC milgrad_pipeline PRIVATE $<BUILD_INTERFACE:CLI11::CLI11>)
target_compile_options(milgrad_cli PRIVATE -O1)  # Nothing here is hot, and CLI11 is slow to optimise.
target_link_libraries(milgrad_cli PRIVATE CURL::libcurl HDF5::HDF5 PkgConfig::SlideLibraries)  # For their versions.

add_executable(milgrad main/main.cpp)
milgrad_warnings(milgrad)
target_link_libraries(milgrad PRIVATE milgrad_cli)
foreach(module milgrad_cuda milgrad_mpi milgrad_nccl)
  if(TARGET ${module})
    add_dependencies(milgrad ${module})  # Loaded at run time, not linked.
  endif()
endforeach()
