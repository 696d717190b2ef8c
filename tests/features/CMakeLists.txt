find_package(HDF5 REQUIRED COMPONENTS C)
milgrad_test(features milgrad_features HDF5::HDF5)
