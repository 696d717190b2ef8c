# libmilgrad.so. It exports the C interface alone, so that its C++ can't clash with the host program's.
add_library(milgrad_c SHARED milgrad.cpp)
milgrad_expose_headers(milgrad_c PUBLIC)
milgrad_warnings(milgrad_c)
milgrad_export(c c)
target_link_libraries(milgrad_c PRIVATE milgrad_pipeline)
# OpenMP's idle threads would crash if the library were unloaded under them.
target_link_options(milgrad_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:--gc-sections LINKER:-z,nodelete)
set_target_properties(milgrad_c PROPERTIES OUTPUT_NAME milgrad SOVERSION ${PROJECT_VERSION_MAJOR})
