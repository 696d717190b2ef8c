find_package(benchmark REQUIRED)
milgrad_add_subfolders()
