milgrad_library(report PUBLIC milgrad_targets PRIVATE nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)

# html.cpp holds the files of pages/ as a table of names and raw strings.
file(GLOB page_files CONFIGURE_DEPENDS pages/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
set(page_table "")
foreach(path ${page_files})
  get_filename_component(name ${path} NAME)
  file(READ ${path} content)
  string(APPEND page_table "{\"${name}\", R\"page(${content})page\"},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "@page_table@" @ONLY)
target_include_directories(milgrad_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
