find_package(HDF5 REQUIRED COMPONENTS C)
milgrad_test(cohort milgrad_cohort HDF5::HDF5)
