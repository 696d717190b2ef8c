milgrad_library(engine PUBLIC milgrad_kernels FOLDERS distributed)
add_subdirectory(distributed/modules)
