find_package(HDF5 REQUIRED COMPONENTS C)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(pugixml REQUIRED)
find_package(Threads REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
milgrad_library(cohort PUBLIC milgrad_models milgrad_slide
                PRIVATE HDF5::HDF5 nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX pugixml::pugixml Threads::Threads
                        ${CSV_LIBRARY})
target_compile_definitions(milgrad_cohort PUBLIC MILGRAD_VERSION="${PROJECT_VERSION}")
