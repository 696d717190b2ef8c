find_package(HDF5 REQUIRED COMPONENTS C)
find_package(pugixml REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
milgrad_library(cohort PUBLIC milgrad_models milgrad_slide
                PRIVATE HDF5::HDF5 pugixml::pugixml ${CSV_LIBRARY})
