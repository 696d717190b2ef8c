milgrad_library(slide PUBLIC milgrad_table
                PRIVATE PkgConfig::SlideLibraries PkgConfig::HWY OpenMP::OpenMP_CXX nlohmann_json::nlohmann_json
                        pugixml::pugixml)
# Highway includes this file once for each instruction set.
set_source_files_properties(resample.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
