milgrad_test(kernels milgrad_engine)
