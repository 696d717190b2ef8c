milgrad_library(features PUBLIC milgrad_job PRIVATE HDF5::HDF5 Threads::Threads)
