# What is installed besides the libraries and headers, which install themselves in milgrad_export(). The component
# `runtime` is all that the program and the C interface need.
include(CMakePackageConfigHelpers)

set(parts engine)
if(MILGRAD_TOOLS)
  list(APPEND parts tools c)
  install(TARGETS milgrad RUNTIME DESTINATION bin COMPONENT runtime)
endif()
if(TARGET milgrad_cuda)
  install(TARGETS milgrad_cuda LIBRARY DESTINATION lib COMPONENT runtime)
  set_property(TARGET milgrad_cuda APPEND PROPERTY INSTALL_RPATH /usr/local/cuda/lib64)
  if(NOT PROJECT_IS_TOP_LEVEL)  # The parent project's programs find it through their run path.
    target_link_options(milgrad_kernels INTERFACE $<BUILD_INTERFACE:LINKER:-rpath,${CMAKE_LIBRARY_OUTPUT_DIRECTORY}>)
  endif()
endif()

foreach(part ${parts})
  install(EXPORT ${part} NAMESPACE milgrad:: DESTINATION lib/cmake/milgrad COMPONENT development)
endforeach()
write_basic_package_version_file(milgrad-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/milgrad-config.cmake cmake/dependencies.cmake ${PROJECT_BINARY_DIR}/milgrad-config-version.cmake
        DESTINATION lib/cmake/milgrad COMPONENT development)
install(FILES LICENSE DESTINATION share/doc/milgrad RENAME copyright COMPONENT runtime)
