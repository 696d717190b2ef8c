milgrad_library(cohort PUBLIC milgrad_models milgrad_slide
                PRIVATE HDF5::HDF5 nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX pugixml::pugixml Threads::Threads)
target_compile_definitions(milgrad_cohort PUBLIC MILGRAD_VERSION="${PROJECT_VERSION}")
