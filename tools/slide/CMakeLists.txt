milgrad_library(slide PUBLIC milgrad_table
                PRIVATE PkgConfig::SlideLibraries PkgConfig::HWY OpenMP::OpenMP_CXX nlohmann_json::nlohmann_json
                        pugixml::pugixml)
# Highway includes this file once for each instruction set.
set_source_files_properties(resample.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# stb_image is included as a system header, whose warnings are not ours. Its many names stay out of the other files.
milgrad_find_stb_image()
target_include_directories(milgrad_slide SYSTEM PRIVATE ${STB_IMAGE_FOLDER})
set_source_files_properties(png.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
