milgrad_library(engine PUBLIC milgrad_kernels)
