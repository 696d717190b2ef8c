# The examples are built as a user would build them, against this build once it is installed.
set(installed ${PROJECT_BINARY_DIR}/installed)
set(examples ${PROJECT_BINARY_DIR}/examples)
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*)
add_custom_command(
  OUTPUT ${examples}/built
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${installed} > ${PROJECT_BINARY_DIR}/install.log
  COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR}/examples -B ${examples} -G ${CMAKE_GENERATOR} --log-level=WARNING
          -DCMAKE_PREFIX_PATH=${installed} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
          -DCMAKE_EXE_LINKER_FLAGS=${CMAKE_EXE_LINKER_FLAGS}
          "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${MILGRAD_WERROR}>:-Werror>"
  COMMAND ${CMAKE_COMMAND} --build ${examples} --parallel 1
  COMMAND ${CMAKE_COMMAND} -E touch ${examples}/built
  DEPENDS ${sources} milgrad milgrad_c
  VERBATIM)
add_custom_target(milgrad_examples ALL DEPENDS ${examples}/built)

foreach(check deb tarball engine_alone tutorial fetch_content conda)
  add_test(NAME package_${check} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND bash tests/packages/check.sh ${check} ${PROJECT_BINARY_DIR})
  set_tests_properties(package_${check} PROPERTIES LABELS slow SKIP_RETURN_CODE 77 RESOURCE_LOCK packages TIMEOUT 3600)
endforeach()
