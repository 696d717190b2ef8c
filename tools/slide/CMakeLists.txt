find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(SlideLibraries REQUIRED IMPORTED_TARGET openslide libtiff-4 libjpeg libdeflate libhwy geos pugixml stb)
milgrad_library(slide PUBLIC milgrad_weights
                PRIVATE PkgConfig::SlideLibraries OpenMP::OpenMP_CXX nlohmann_json::nlohmann_json)
# Highway includes this file once for each instruction set.
set_source_files_properties(resample.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
