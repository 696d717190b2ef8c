milgrad_library(engine PUBLIC milgrad_kernels)
add_subdirectory(mpi)
